"""Holds Codex before and after each call that can write, with hooks of omni's own.

A hook is a shell script, since Python would take longer to start than a snapshot takes. It saves
its input, names it in a FIFO that omni reads, and waits on a FIFO of its own. Unless omni refuses
the call it prints nothing, so the model's request stays the same.
"""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import trio

from omni_daemon.engines.base import Emit
from omni_daemon.engines.codex.hooks import OWN_SOURCE
from omni_daemon.engines.codex.plan_guard import PlanGuard
from omni_daemon.engines.codex.records import Json
from omni_daemon.engines.events import Event, ToolEnded, ToolStarting
from omni_protocol.decoding import decode_json
from omni_protocol.errors import OmniError
from omni_protocol.messages import ToolCall

_FOLDER = "held-calls"
_CALLS = "calls"
_GUARDED = "guarded"
_UNCHECKED = "omni could not check that this call writes nothing."
# The status 2, which a shell may give for a file that it cannot open, would block the call.
# That is right only while calls are guarded.
_SCRIPT = f"""\
cd "$1" && cat > $$.json && mkfifo $$ && command exec 3<> $$ &&
echo $$ > {_CALLS} && read -r refusal <&3 ||
{{ [ -e "$1/{_GUARDED}" ] || exit 1; refusal="{_UNCHECKED}"; }};
[ -z "$refusal" ] || {{ echo "$refusal" >&2; exit 2; }}
"""
_EVENTS = ("PreToolUse", "PostToolUse")
_MATCHER = "^(Bash|apply_patch|mcp__.*)$"
_TIMEOUT_SECONDS = 3600
_ANNOUNCED_SECONDS = 1
# No hook runs for these, although they type into a command or let one go on.
_UNHELD = re.compile(r"\bwrite_stdin\b")
_STOP_HOOKS = ""
"""The id under which the user's Stop hooks run."""


def hook_table(scratch: Path) -> Json:
    line = shlex.join(["/bin/sh", "-c", _SCRIPT.replace("\n", " "), "omni", str(scratch / _FOLDER)])
    handler = {"type": "command", "command": line, "timeout": _TIMEOUT_SECONDS}
    return {event: [{"matcher": _MATCHER, "hooks": [handler]}] for event in _EVENTS}


class ToolCalls:
    def __init__(self, scratch: Path, emit: Emit) -> None:
        self.are_held = False
        self._folder, self._emit = scratch / _FOLDER, emit
        self._open: dict[str, str | None] = {}
        """By call, its thread."""
        self._hooks: dict[str, Json] = {}
        """By id, the runs of hooks that have started and not completed."""
        self._has_news = trio.Event()
        self._guard: PlanGuard | None = None

    def guard_with(self, guard: PlanGuard | None) -> None:
        self._guard = guard
        if guard:
            (self._folder / _GUARDED).touch()
        else:
            (self._folder / _GUARDED).unlink(missing_ok=True)

    def covers(self, call: ToolCall) -> bool:
        script = call.input if isinstance(call.input, str) else ""
        return self.are_held and not _UNHELD.search(f"{call.name} {script}")

    async def serve(self, task_status: trio.TaskStatus[None]) -> None:
        self._folder.mkdir(mode=0o700)
        os.mkfifo(self._folder / _CALLS)
        # Being a writer too, omni never reads the end of the file.
        async with (
            trio.lowlevel.FdStream(os.open(self._folder / _CALLS, os.O_RDWR)) as calls,
            trio.open_nursery() as nursery,
        ):
            task_status.started()
            async for lines in calls:
                for name in lines.decode().split():
                    nursery.start_soon(self._serve_one, self._folder / name)

    async def _serve_one(self, gate: Path) -> None:
        given = gate.with_suffix(".json")
        refusal = _UNCHECKED if self._guard else None
        try:
            # An interrupt may have ended the hook.
            with suppress(OSError, ValueError, KeyError, OmniError):
                call = decode_json(given.read_bytes(), Json)
                is_guarded = call["hook_event_name"] == "PreToolUse"
                refusal = await self._guard.refusal(call) if self._guard and is_guarded else None
                if not refusal:
                    await self._hear(call)
        finally:
            with suppress(OSError):
                given.unlink()
                descriptor = os.open(gate, os.O_WRONLY | os.O_NONBLOCK)
                gate.unlink()
                with open(descriptor, "wb") as stream:
                    stream.write(f"{refusal or ''}\n".encode())

    async def _hear(self, given: Json) -> None:
        call_id = given["tool_use_id"]
        # Once Codex's own word of the hook is in, so is all that came before the call.
        with trio.move_on_after(_ANNOUNCED_SECONDS):
            while not self._runs_of(call_id, omnis=True):
                await self._has_news.wait()
        if given["hook_event_name"] == "PreToolUse":
            runs = self._runs_of(call_id, omnis=True)
            self._open[call_id] = runs[0]["threadId"] if runs else None
            await self._emit(ToolStarting(call_id=call_id))
        elif not self._runs_of(call_id, omnis=False):
            for event in self._end(call_id):
                await self._emit(event)

    def _runs_of(self, call_id: str, *, omnis: bool) -> list[Json]:
        runs = (run for key, run in self._hooks.items() if key.endswith(f":{call_id}"))
        return [run for run in runs if (run["source"] == OWN_SOURCE) == omnis]

    def notified(self, method: str, params: Json) -> Iterator[Event]:
        """Ends the calls that failed or that a user's hook follows. omni's hook ends the rest."""
        match method, params:
            case "hook/started", {"run": dict(run)}:
                self._hooks[run["id"]] = run | {"threadId": params["threadId"]}
                self._has_news.set()
                self._has_news = trio.Event()
                if run["eventName"] == "stop" and _STOP_HOOKS not in self._open:
                    self._open[_STOP_HOOKS] = params["threadId"]
                    yield ToolStarting(call_id=_STOP_HOOKS, is_held=False)
            case "hook/completed", {"run": dict(run)}:
                self._hooks.pop(run["id"], None)
                if run["source"] == OWN_SOURCE and run["status"] == "failed":
                    self.are_held = False
                if run["eventName"] == "stop":
                    yield from self._end(_STOP_HOOKS)
                elif run["eventName"] == "postToolUse" or run["status"] == "blocked":
                    for call_id in [key for key in self._open if run["id"].endswith(f":{key}")]:
                        yield from self._end(call_id)
            case "thread/tokenUsage/updated" | "turn/completed", {"threadId": thread}:
                # The model is asked again, or never, so a command that still runs is now a job.
                for call_id in [key for key, own in self._open.items() if own == thread]:
                    yield from self._end(call_id)

    def _end(self, call_id: str) -> Iterator[Event]:
        if call_id in self._open:
            del self._open[call_id]
            yield ToolEnded(call_id)
