"""The connection to `codex app-server`."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

import trio

from omni_daemon.engines import guards
from omni_daemon.engines.base import Launch
from omni_daemon.engines.codex import problems
from omni_daemon.engines.codex.items import Json
from omni_daemon.engines.peer import Incoming, Peer, PeerError, open_peer
from omni_protocol.errors import OmniError
from omni_protocol.version import VERSION

_PATIENCE_SECONDS = 120
_READING_TOOLS = ("Bash", "view_image")

# These can be large, and say nothing that the finished items do not.
_UNWANTED = ("item/commandExecution/outputDelta", "turn/diff/updated")


class Server:
    def __init__(self, peer: Peer) -> None:
        self.peer = peer
        self.version = ""
        self.handle: Callable[[Incoming], Awaitable[None]] | None = None

    async def call(self, method: str, **params: object) -> Any:
        with trio.move_on_after(_PATIENCE_SECONDS):
            try:
                return await self.peer.call(method, params)
            except PeerError as error:
                raise problems.call_error(method, error.fault) from None
        message = f"Codex did not answer `{method}` in {_PATIENCE_SECONDS} seconds."
        raise OmniError("engine_died", message, "`omni doctor` checks it.")

    async def settings(self, cwd: str) -> Json:
        """The user's and the project's, merged."""
        return dict((await self.call("config/read", cwd=cwd))["config"])

    async def logged_in(self) -> bool | None:
        """None if the provider has a key of its own, which only a request would try."""
        state = await self.call("account/read")
        return state["account"] is not None if state["requiresOpenaiAuth"] else None

    async def require_guards_in_force(self, launch: Launch) -> None:
        if launch.permissions != "read-only" or launch.config.skip_tool_hooks:
            return
        for hook in (await self.call("hooks/list", cwds=[launch.cwd]))["data"][0]["hooks"]:
            runs = hook["enabled"] and hook["trustStatus"] in ("trusted", "managed")
            is_guard = runs and hook["eventName"] == "preToolUse"
            if is_guard and guards.may_cover(hook.get("matcher"), _READING_TOOLS):
                raise guards.lapsed(launch, hook["sourcePath"], guards.OFF_IN_READ_ONLY)

    async def dispatch(self, incoming: Incoming) -> None:
        if self.handle:
            await self.handle(incoming)


@asynccontextmanager
async def open_server(command: Sequence[str], launch: Launch) -> AsyncIterator[Server]:
    async with open_peer([*command, "app-server"], launch) as (peer, nursery):
        server = Server(peer)
        nursery.start_soon(peer.serve, server.dispatch)
        greeting = await server.call(
            "initialize",
            clientInfo={"name": "omni", "version": VERSION},
            capabilities={"experimentalApi": True, "optOutNotificationMethods": _UNWANTED},
        )
        await peer.notify("initialized", None)
        found = re.search(r"/(\d\S*)", greeting["userAgent"])
        server.version = found[1] if found else ""
        problems.require_recent(server.version)
        yield server
