"""The connection to `codex app-server`."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import trio

from omni_daemon.engines.base import Launch
from omni_daemon.engines.codex import cli, errors, hooks, paths, trust
from omni_daemon.engines.codex.records import Json
from omni_daemon.engines.codex.settings import UserSetup, inert_config, options
from omni_daemon.engines.common.rpc import Peer, PeerError, open_peer
from omni_protocol.errors import OmniError
from omni_protocol.framing import ForeignFrame
from omni_protocol.version import VERSION

_TIMEOUT_SECONDS = 120

# These can be large, and say nothing that the finished items do not.
_UNWANTED = ("turn/diff/updated",)

_CATALOGS: dict[tuple[object, ...], dict[str, Json]] = {}


class Server:
    def __init__(self, peer: Peer, command: Sequence[str], nursery: trio.Nursery) -> None:
        self.peer = peer
        self.nursery = nursery
        """For the calls that an event leads to, since `handle` must make none itself."""
        self._command = command
        self.version = ""
        self.handle: Callable[[ForeignFrame], Awaitable[None]] | None = None

    async def call(self, method: str, **params: object) -> Any:
        with trio.move_on_after(_TIMEOUT_SECONDS):
            try:
                return await self.peer.call(method, params)
            except PeerError as error:
                raise errors.call_error(method, error.fault) from None
        message = f"Codex did not answer `{method}` in {_TIMEOUT_SECONDS} seconds."
        raise OmniError("engine_died", message, "`omni doctor` checks it.")

    async def settings(self, cwd: str) -> Json:
        """Returns the user's and the project's settings, merged."""
        return dict((await self.call("config/read", cwd=cwd))["config"])

    async def logged_in(self) -> bool | None:
        """Returns None if the provider has a key of its own, which only a request would test."""
        state = await self.call("account/read")
        return state["account"] is not None if state["requiresOpenaiAuth"] else None

    async def models(self) -> dict[str, Json]:
        listed = await self.call("model/list", includeHidden=True)
        return {each["model"]: each for each in listed["data"]}

    async def catalog(self, launch: Launch, settings: Json) -> dict[str, Json]:
        """Returns more about each model than `models` does. That takes a process, so it is kept."""
        home = paths.codex_home(launch.env)
        files = [home / "models_cache.json", home / (settings.get("model_catalog_json") or "")]
        changed = [path.stat().st_mtime_ns for path in files if path.is_file()]
        source = (self._command[0], self.version, settings.get("model_provider"), *changed)
        if source not in _CATALOGS:
            entries = await trio.to_thread.run_sync(
                cli.models, self._command, launch, abandon_on_cancel=True
            )
            _CATALOGS.clear()
            _CATALOGS[source] = {each["slug"]: each for each in entries}
        return _CATALOGS[source]

    async def features(self) -> frozenset[str]:
        listed = await self.call("experimentalFeature/list", limit=10_000)
        return frozenset(each["name"] for each in listed["data"] if each["enabled"])

    async def terminals(self, thread: str) -> list[str]:
        """Returns the ids of the commands that a thread has running."""
        listed = await self.call("thread/backgroundTerminals/list", threadId=thread)
        return [each["processId"] for each in listed["data"]]

    async def terminate(self, thread: str, process: str) -> None:
        await self.call("thread/backgroundTerminals/terminate", threadId=thread, processId=process)

    async def interrupt(self, thread: str, turn: str | None) -> None:
        # With no id it stops a turn that is still starting. It fails if the turn has just ended.
        with suppress(PeerError):
            await self.peer.call("turn/interrupt", {"threadId": thread, "turnId": turn or ""})

    async def own(self, launch: Launch) -> UserSetup:
        """Raises `OmniError` if the session would skip one of the user's guards."""
        settings = await self.settings(launch.cwd)
        listed = (await self.call("hooks/list", cwds=[launch.cwd]))["data"][0]["hooks"]
        own = UserSetup(
            settings=settings,
            features=await self.features(),
            has_start_hooks=hooks.run_at_start(launch, listed),
            has_tool_hooks=hooks.run_around_tools(listed),
        )
        if hooks.are_adjusted(launch):
            hooks.require_listed_guards(launch, listed)
            own.hook_states = hooks.states(launch, listed)
            sources = [hook["source"] for hook in hooks.read_only_guards(launch, listed)]
            if launch.permissions == "read-only" and "plugin" in sources:
                own.plugin_servers = await trio.to_thread.run_sync(
                    cli.mcp_servers, self._command, launch, abandon_on_cancel=True
                )
        if launch.tools and "hooks" in own.features:
            omnis = hooks.own_among(launch.config.command or (), listed)
            own.own_hooks = frozenset(hook["eventName"] for hook in omnis)
            own.hook_states |= {
                hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in omnis
            }
        return own

    async def own_rules(self, own: UserSetup) -> Json:
        """Codex tells what the user's rules come to only as a thread starts, so this starts one."""
        if own.rules is None:
            started = await self.call("thread/start", ephemeral=True, config=inert_config(own))
            await self.call("thread/unsubscribe", threadId=started["thread"]["id"])
            own.rules = dict(started)
        return own.rules

    async def dispatch(self, incoming: ForeignFrame) -> None:
        if self.handle:
            await self.handle(incoming)


@asynccontextmanager
async def open_server(command: Sequence[str], launch: Launch) -> AsyncIterator[Server]:
    command = [*command, *options(trust.config(launch))]
    async with open_peer([*command, "app-server"], launch) as (peer, nursery):
        server = Server(peer, command, nursery)
        nursery.start_soon(peer.serve, server.dispatch)
        greeting = await server.call(
            "initialize",
            clientInfo={"name": "omni", "version": VERSION},
            capabilities={"experimentalApi": True, "optOutNotificationMethods": _UNWANTED},
        )
        await peer.notify("initialized", None)
        found = re.search(r"/(\d\S*)", greeting["userAgent"])
        server.version = found[1] if found else ""
        errors.require_recent(server.version)
        yield server
