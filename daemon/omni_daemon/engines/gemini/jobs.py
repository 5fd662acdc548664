"""Gemini's shell commands. ACP has no method for them, so omni watches their processes itself."""

import os
import re
import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import trio

from omni_daemon.engines import events
from omni_daemon.engines.base import Emit, Launch
from omni_daemon.engines.common.settings_files import contents
from omni_daemon.engines.gemini import paths, settings
from omni_daemon.engines.gemini.session_file import Recording
from omni_daemon.engines.scratch import Scratch
from omni_daemon.system.process_tree import Process, Tree, have_ended, kill
from omni_daemon.system.processes import OWNER, owner_above
from omni_protocol import linux
from omni_protocol.messages import Message, ToolCall, first_line
from omni_protocol.views import Job

_STARTED = re.compile(r"Command (?:moved to|is running in) background[ .(]+PID: (\d{1,9})")
_LEFT_RUNNING = re.compile(r"^Background PIDs: (\d{1,9}(?:, \d{1,9})*)$", re.MULTILINE)
_POLL_SECONDS = 0.5
_GRACE_SECONDS = 1
_OUTPUT_BYTES = 8192


class Jobs:
    def __init__(self, launch: Launch, scratch: Scratch, nursery: trio.Nursery, emit: Emit) -> None:
        self._env, self._scratch, self._nursery, self._emit = launch.env, scratch, nursery, emit
        self._is_confined = settings.may_be_confined(launch)
        self._owner = OWNER.get()
        self._began = time.time()
        self._calls: dict[str, ToolCall] = {}
        self._running: dict[str, tuple[Process, Job]] = {}
        self._interrupted: dict[int, set[Process]] = {}
        """By the id of its shell, the processes of each command that ran at the interrupt."""

    async def notice(self, messages: Iterable[Message]) -> None:
        """Finds the jobs that these messages of the engine started."""
        for process, command in self._started_by(messages):
            if (job_id := str(process.pid)) not in self._running and process.is_running:
                job = Job(id=job_id, kind="command", description=first_line(command))
                self._running[job_id] = process, job
                await self._report()
                self._nursery.start_soon(self._watch, job_id)

    async def notice_subagents(self, records: Path, since: float) -> None:
        """Only the sub-agents' own records mention their commands."""
        await self.notice(await trio.to_thread.run_sync(subagent_messages, records, since))

    def own_logs_of_subagents(self, records: Path) -> None:
        """Claims the logs of a turn that ends with the engine."""
        for _, data in contents(records.rglob("*.jsonl")):
            for pid in set(_STARTED.findall(data.decode(errors="replace"))):
                self._own_log(int(pid))

    def _started_by(self, messages: Iterable[Message]) -> Iterator[tuple[Process, str]]:
        for message in messages:
            self._calls |= {each.id: each for each in message.calls}
            match message.result and self._calls.pop(message.result.call_id, None):
                case ToolCall(_, "run_shell_command", {"command": str(command), **rest}):
                    found = self._named_in(message.text, bool(rest.get("is_background")))
                    yield from ((process, command) for process in found)

    def _named_in(self, result: str, is_background: bool) -> list[Process]:
        """A command can print any id, so each is checked."""
        if is_background and (started := _STARTED.search(result)):
            process = Process.of(int(started[1]))
            # Without /proc there is no start time, and the log is the only proof.
            is_proven = self._own_log(process.pid) and not process.started
            return [process] if is_proven or self._is_command(process) else []
        pids = (int(pid) for line in _LEFT_RUNNING.findall(result) for pid in line.split(", "))
        return [each for each in map(Process.of, pids) if self._is_command(each)]

    def _own_log(self, pid: int) -> bool:
        log = paths.job_log(self._env, pid)
        with suppress(OSError):
            # An older log is another session's, of which the model has only read.
            if log.stat().st_mtime >= self._began:
                self._scratch.own(log)
                return True
        return False

    def _is_command(self, process: Process) -> bool:
        """Each command has a session of its own. Gemini itself is in that of its keeper."""
        session = process.session
        is_below = process.is_running and owner_above(process.pid) is self._owner
        return is_below and session is not None and linux.parent_of(session) != os.getpid()

    async def _watch(self, job_id: str) -> None:
        while (running := self._running.get(job_id)) and running[0].is_running:
            await trio.sleep(_POLL_SECONDS)
        await self._forget(job_id)

    async def _forget(self, job_id: str) -> None:
        if self._running.pop(job_id, None):
            await self._report()

    async def _report(self) -> None:
        await self._emit(events.Jobs(tuple(job for _, job in self._running.values())))

    async def stop(self, job_id: str) -> bool:
        if not (running := self._running.get(job_id)):
            return False
        if self._is_command(process := running[0]):
            family = (await Tree.of(self._owner)).family(process.pid)
            for each in family:
                each.send(signal.SIGTERM)
            await have_ended(family, _GRACE_SECONDS)
            await kill(family | (await Tree.of(self._owner)).family(process.pid))
        if process.is_running:
            return False
        await self._forget(job_id)
        return True

    async def output(self, job_id: str) -> str | None:
        """Gemini logs nothing for a process that a command left behind with `&`."""
        if running := self._running.get(job_id):
            return await trio.to_thread.run_sync(_tail, paths.job_log(self._env, running[0].pid))
        return None

    async def may_await_a_command(self) -> bool:
        """It always may if its processes cannot be seen."""
        tree = await Tree.of(self._owner)
        if self._is_confined or not tree.processes:
            return True
        return not all(map(self._own_log, self._other_shells(tree)))

    async def note_foreground(self) -> None:
        """Comes before an interrupt, since that makes orphans of a command's processes."""
        tree = await Tree.of(self._owner)
        self._interrupted |= {pid: tree.family(pid) for pid in self._other_shells(tree)}

    def _other_shells(self, tree: Tree) -> Iterator[int]:
        """Yields the shells that are not known as jobs."""
        # Gemini wraps each command in a script that names a file in its temporary folder.
        mark = os.fsencode(self._scratch.folder / "tmp" / "gemini-shell-")
        for each in tree.processes:
            is_shell = each.pid == each.session and mark in each.command_line
            if is_shell and str(each.pid) not in self._running:
                yield each.pid

    async def end_foreground(self) -> bool:
        """Gemini spares what ignores SIGTERM, if the shell obeys it. Returns whether all ended."""
        commands, self._interrupted = self._interrupted, {}
        if not (shells := [pid for pid in commands if not self._own_log(pid)]):
            return True
        tree = await Tree.of(self._owner)
        return await kill({each for pid in shells for each in commands[pid] | tree.family(pid)})


def subagent_messages(records: Path, since: float) -> list[Message]:
    messages: list[Message] = []
    recent = (path for path in records.rglob("*.jsonl") if path.stat().st_mtime >= since)
    for _, data in contents(recent):
        recording = Recording()
        # An interrupt takes a turn out of the history again, and leaves its jobs running.
        filed = {
            record.id: record for record in filter(None, map(recording.feed, data.split(b"\n")))
        }
        messages += recording.reading().messages(filed.values())
    return messages


def _tail(log: Path) -> str | None:
    with suppress(OSError), open(log, "rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _OUTPUT_BYTES))
        return file.read(_OUTPUT_BYTES).decode(errors="replace")
    return None
