"""Holds Codex before and after each call that can write, with hooks of omni's own.

A hook is a shell script, since Python would take longer to start than a snapshot takes. It saves
its input, names it in a FIFO that omni reads, and waits on a FIFO of its own: its gate. Making one
takes a process, so omni keeps a spare, which belongs to the hook that creates its input file.
Unless omni refuses the call a hook prints nothing, so the model's request stays the same.
"""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import trio

from omni_daemon.engines.base import Emit
from omni_daemon.engines.codex.hooks import OWN_SOURCE, TOOL_EVENTS
from omni_daemon.engines.codex.jobs import JobTracker
from omni_daemon.engines.codex.plan_guard import PlanGuard
from omni_daemon.engines.codex.records import Json
from omni_daemon.engines.common.folder_settings import lookup
from omni_daemon.engines.common.shell import only_reads
from omni_daemon.engines.events import Event, ToolEnded, ToolStarting
from omni_protocol.decoding import decode_json
from omni_protocol.errors import OmniError
from omni_protocol.messages import ToolCall

_FOLDER = "held-calls"
_CALLS = "calls"
_SPARE = "spare"
_GUARDED = "guarded"
_UNCHECKED = "omni could not check that this call writes nothing."
# The status 2, which a shell may give for a file that it cannot open, would block the call.
# That is right only while calls are guarded.
_SCRIPT = f"""\
cd "$1" && set -C && gate={_SPARE} &&
{{ command exec 4> $gate.json || {{ gate=$$; mkfifo $gate && command exec 4>| $gate.json; }}; }}
2> /dev/null && cat >&4 && command exec 3<> $gate &&
echo $gate >| {_CALLS} && read -r refusal <&3 ||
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
    def __init__(self, scratch: Path, jobs: JobTracker, emit: Emit) -> None:
        self.are_held = False
        self.has_users_hooks = False
        """Such a hook may write around any call, or change its command."""
        self._folder, self._jobs, self._emit = scratch / _FOLDER, jobs, emit
        self._telling = trio.Lock()
        """It is held until the session has heard what a notification led to."""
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
        os.mkfifo(self._folder / _SPARE)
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
            with suppress(OSError), open(os.open(gate, os.O_WRONLY | os.O_NONBLOCK), "wb") as pipe:
                pipe.write(f"{refusal or ''}\n".encode())
            with suppress(OSError):
                gate.unlink()
                if gate.name == _SPARE:
                    os.mkfifo(gate)  # The hook may not have read the old one yet.
                given.unlink()

    async def _hear(self, given: Json) -> None:
        call_id = given["tool_use_id"]
        # Once Codex's own word of the hook is in, so is all that came before the call.
        with trio.move_on_after(_ANNOUNCED_SECONDS):
            while not self._runs_of(call_id, omnis=True):
                await self._has_news.wait()
        if given["hook_event_name"] != "PreToolUse":
            async with self._telling:  # The snapshot that ends the call may be under way.
                ends = [] if self._runs_of(call_id, omnis=False) else [*self._end(call_id)]
            for event in ends:
                await self._emit(event)
        elif not self._only_reads(given):
            runs = self._runs_of(call_id, omnis=True)
            self._open[call_id] = runs[0]["threadId"] if runs else None
            await self._emit(ToolStarting(call_id=call_id))

    def _only_reads(self, given: Json) -> bool:
        # A later call may type into a job unheld, and would get all since the last snapshot.
        if self.has_users_hooks or any(job.kind == "command" for job in self._jobs.running):
            return False
        return given["tool_name"] == "Bash" and only_reads(lookup(given, "tool_input", "command"))

    def _runs_of(self, call_id: str, *, omnis: bool) -> list[Json]:
        runs = (run for key, run in self._hooks.items() if key.endswith(f":{call_id}"))
        return [run for run in runs if (run["source"] == OWN_SOURCE) == omnis]

    async def notified(self, method: str, params: Json) -> None:
        if events := [*self._events(method, params)]:
            async with self._telling:
                for event in events:
                    await self._emit(event)

    def _events(self, method: str, params: Json) -> Iterator[Event]:
        match method, params:
            case "hook/started", {"run": dict(run)}:
                self._hooks[run["id"]] = run | {"threadId": params["threadId"]}
                self._has_news.set()
                self._has_news = trio.Event()
                yield from self._at_start_of(run, params["threadId"])
            case "hook/completed", {"run": dict(run)}:
                self._hooks.pop(run["id"], None)
                if run["source"] == OWN_SOURCE and run["status"] == "failed":
                    self.are_held = False
                if run["eventName"] == "stop":
                    yield from self._end(_STOP_HOOKS)
                elif run["eventName"] == "postToolUse" or run["status"] == "blocked":
                    yield from self._end_call_of(run)
            case "thread/tokenUsage/updated" | "turn/completed", {"threadId": thread}:
                # The model is asked again, or never, so a command that still runs is now a job.
                for call_id in [key for key, own in self._open.items() if own == thread]:
                    yield from self._end(call_id)

    def _at_start_of(self, run: Json, thread: str) -> Iterator[Event]:
        if run["eventName"] == "stop":
            yield from self._start_late(_STOP_HOOKS, thread)
        elif self.has_users_hooks or run["eventName"] not in TOOL_EVENTS:
            return
        elif run["source"] != OWN_SOURCE:
            # Codex did not list this hook when the thread began.
            self.has_users_hooks = True
            yield from self._start_late(run["id"].rpartition(":")[2], thread)
        elif run["eventName"] == "postToolUse":
            yield from self._end_call_of(run)  # The snapshot is taken while the hook starts.

    def _start_late(self, call_id: str, thread: str) -> Iterator[Event]:
        if call_id not in self._open:
            self._open[call_id] = thread
            yield ToolStarting(call_id=call_id, is_held=False)

    def _end_call_of(self, run: Json) -> Iterator[Event]:
        for call_id in [key for key in self._open if run["id"].endswith(f":{key}")]:
            yield from self._end(call_id)

    def _end(self, call_id: str) -> Iterator[Event]:
        if call_id in self._open:
            del self._open[call_id]
            yield ToolEnded(call_id)
