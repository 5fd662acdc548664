"""Starts a thread with a history, and with it the user's hooks and MCP servers.

Codex sends the `session_id` in a thread's rollout as the key for the provider's cache. So omni
writes a rollout in the engine's private folder, and has Codex resume it.
"""

import time
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import trio

from omni_daemon.engines.base import Launch
from omni_daemon.engines.codex import (
    databases,
    errors,
    paths,
    reload,
    settings,
    subagents,
    truncation,
)
from omni_daemon.engines.codex.client import Server
from omni_daemon.engines.codex.context import readable_by
from omni_daemon.engines.codex.records import Json
from omni_daemon.engines.codex.rollouts import Rollouts
from omni_daemon.engines.codex.settings import UserSetup
from omni_daemon.engines.codex.state import Carried, Line, Tracker
from omni_daemon.engines.codex.steering import Steering
from omni_daemon.engines.codex.thread import Thread, lacks_level
from omni_daemon.engines.codex.writer import header_of
from omni_daemon.engines.scratch import Scratch
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message

# Codex finds a rollout of the other form only through its own index.
_HISTORY_MODE = "legacy"
_UNLOAD_SECONDS, _POLL_SECONDS = 2, 0.01


class Starter:
    def __init__(
        self, *, server: Server, own: UserSetup, launch: Launch, scratch: Scratch, family: str
    ) -> None:
        self._server, self._own, self._launch, self._scratch = server, own, launch, scratch
        self._family_key = str(uuid.uuid5(uuid.NAMESPACE_OID, family))

    async def start(self, context: Sequence[Message], *, after_clear: bool = False) -> Thread:
        own, launch = self._own, self._launch
        listed = await self._server.models()
        model = settings.model_for(launch, own, listed)
        context = readable_by(model, context)
        # One limit, fixed at a thread's start, cuts both old results and new ones.
        usual = own.settings.get("tool_output_token_limit") or truncation.USUAL_LIMIT
        limit = max(usual, await trio.to_thread.run_sync(reload.output_limit, context))
        if settings.follows_own_rules(launch, own) and not own.names_a_sandbox:
            await self._server.own_rules(own)
        parameters = settings.thread_parameters(launch, own, self._scratch.folder.parent, limit)
        carried = await trio.to_thread.run_sync(Carried, context)
        carried.require(terms := settings.terms(launch, own, model))
        source = {"sessionStartSource": "clear"} if after_clear else {}

        await self._wait_until_free(carried.subagents)

        rollouts = None
        # For a stored thread Codex would rebuild the user's memories from omni's empty index.
        if launch.tools and "memories" not in own.features:
            with suppress(OmniError):  # If the cause is not the rollout, it comes up again below.
                # Only a thread that Codex starts itself runs the hooks for a new session.
                if own.has_start_hooks and not carried.settings:
                    started, rollouts = await self._start_stored(parameters | source, carried)
                else:
                    version = _multi_agent_version(listed.get(model or "", {}), own)
                    started, rollouts = await self._resume(parameters, carried, version)
        if rollouts is None:
            carried, started = Carried(()), await self._start_ephemeral(parameters | source)
        _require_as_asked(started, parameters, launch, listed)
        if settings.follows_own_rules(launch, own):
            own.rules = started

        tracker = Tracker(carried, started["thread"]["sessionId"], terms) if rollouts else None
        thread = Thread(
            server=self._server,
            own=own,
            started=started,
            output_limit=limit,
            rollouts=rollouts,
            tracker=tracker,
            steering=Steering(self._scratch.folder),
        )
        if launch.permissions == "plan" or carried.has_planned:
            await thread.set_planning(is_on=launch.permissions == "plan")
        if carried.settings:
            thread.turns.remember(context)
        else:
            await thread.extend_to(context, is_first=True)
        return thread

    async def _wait_until_free(self, files: Sequence[str]) -> None:
        """A sub-agent that keeps its id hangs if the thread before has not let go of it."""
        names = await trio.to_thread.run_sync(subagents.names, self._scratch, files)
        with trio.move_on_after(_UNLOAD_SECONDS):
            while names and names & set((await self._server.call("thread/loaded/list"))["data"]):
                await trio.sleep(_POLL_SECONDS)
            return
        raise OmniError("unsupported", "Codex still runs a sub-agent of the earlier history.")

    async def _resume(
        self, parameters: Json, carried: Carried, multi_agent_version: str
    ) -> tuple[Json, Rollouts]:
        thread, key = str(uuid.uuid4()), carried.cache_key or self._family_key
        path = paths.private_rollout(self._scratch.folder, thread, thread)
        header = header_of(thread, time.time(), self._launch) | {
            "session_id": key,
            "source": "vscode",  # Codex gives this to every thread that its server starts.
            "history_mode": _HISTORY_MODE,
            "multi_agent_version": multi_agent_version,
        }
        await trio.to_thread.run_sync(
            _write, path, header, carried.lines() if carried.settings else ()
        )
        files = await trio.to_thread.run_sync(self._restore, carried, thread, key)
        resumed = await self._server.call(
            "thread/resume", threadId=thread, path=str(path), excludeTurns=True, **parameters
        )
        # Codex may change the file as it loads it, so only now is it known where new lines begin.
        return resumed, self._rollouts(thread, files | {thread: path})

    async def _start_stored(self, parameters: Json, carried: Carried) -> tuple[Json, Rollouts]:
        started = await self._server.call("thread/start", historyMode=_HISTORY_MODE, **parameters)
        thread, link = started["thread"]["id"], Path(started["thread"]["path"])
        # Codex has yet to write the file. It follows a link there, but lists none as a session.
        path = paths.private_rollout(self._scratch.folder, thread, thread)
        self._scratch.own(link)
        with suppress(FileExistsError):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
        files = await trio.to_thread.run_sync(self._restore, carried, thread, thread)
        return started, self._rollouts(thread, files | {thread: link})

    async def _start_ephemeral(self, parameters: Json) -> Json:
        started: Json = await self._server.call(
            "thread/start", ephemeral=True, experimentalRawEvents=True, **parameters
        )
        if not started["thread"].get("ephemeral"):
            raise errors.lacking("threads that are never saved")
        return started

    def _restore(self, carried: Carried, thread: str, key: str) -> dict[str, Path]:
        if carried.goal:
            databases.add_goal(self._scratch.folder / databases.FOLDER, thread, carried.goal)
        return subagents.restore(self._scratch, carried.subagents, thread, key)

    def _rollouts(self, thread: str, files: dict[str, Path]) -> Rollouts:
        sessions = paths.codex_home(self._launch.env) / "sessions"
        return Rollouts(self._scratch, sessions, thread, files)


def _write(path: Path, header: Json, lines: Iterable[Line]) -> None:
    with path.open("xb") as file:
        for line in (Line("session_meta", header), *lines):
            record = {"timestamp": header["timestamp"], "type": line.type, "payload": line.payload}
            kept = {"metadata": line.metadata} if line.metadata else {}
            file.write(msgspec.json.encode(record | kept) + b"\n")


def _multi_agent_version(model: Json, own: UserSetup) -> str:
    """Codex chooses so for a new thread. It gives a rollout that names none the older kind."""
    if "multi_agent_v2" in own.features:
        return "v2"
    if (own.settings.get("agents") or {}).get("enabled") is False:
        return "disabled"
    return model.get("multiAgentVersion") or ("v1" if "multi_agent" in own.features else "disabled")


def _require_as_asked(
    started: Json, parameters: Json, launch: Launch, listed: dict[str, Json]
) -> None:
    profile = (started.get("activePermissionProfile") or {}).get("id")
    if parameters.get("permissions", profile) != profile:
        raise errors.lacking("the permission profiles that read-only needs")
    if lacks_level(listed.get(model := started["model"]), launch):
        message = f"{model} has no thinking level {launch.thinking}."
        hint = "Choose a lower one with `omni retry --thinking LEVEL`, or another model."
        raise OmniError("unsupported", message, hint)
