"""A turn in which the user's own shell command runs, and no engine takes part."""

import codecs
import shutil
from collections.abc import Collection
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial

import trio

from omni_daemon.engines import events as heard
from omni_daemon.engines.base import Environment
from omni_daemon.runtime.resources import Resources
from omni_daemon.runtime.turn.files import TurnFiles
from omni_daemon.runtime.turn.owner import Owner
from omni_daemon.store import turns
from omni_daemon.store.effects import EngineOutOfSync, RunCommand, StartTurn
from omni_daemon.store.writer import Writer
from omni_daemon.system.errors import contained, problem_of
from omni_daemon.system.processes import open_child
from omni_protocol import limits
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import ShellRun, shell_message
from omni_protocol.settings import Answer
from omni_protocol.views import InboxItem, Outcome

# The model gets this many characters of the output's start, and as many of its end.
_KEPT_CHARACTERS = 15_000
# The outer shell joins the two streams, so that they keep their order in any user's shell.
_JOIN_STREAMS = 'exec "$0" -c "$1" 2>&1 </dev/null'


class _Output:
    def __init__(self) -> None:
        self.length = 0
        self._start = self._end = ""

    def add(self, text: str) -> None:
        room = _KEPT_CHARACTERS - len(self._start)
        self._start += text[:room]
        self._end = (self._end + text[room:])[-_KEPT_CHARACTERS:]
        self.length += len(text)

    def ending_in(self, last_line: str | None) -> str:
        left_out = self.length - len(self._start) - len(self._end)
        gap = f"\n[{left_out:,} characters left out]\n" if left_out else ""
        printed = f"{self._start}{gap}{self._end}".rstrip("\n")
        return "\n".join(filter(None, (printed, last_line and f"[{last_line}]")))


class ShellTurn:
    """`RunningTurn` in runtime/session.py explains what others may ask of it."""

    has_last_event = True
    """Whatever an engine says meanwhile belongs to a later turn."""
    streaming = ("", "")

    def __init__(
        self,
        resources: Resources,
        session: Owner,
        start: StartTurn,
        run: RunCommand,
        env: Environment,
    ) -> None:
        assert start.prompt
        self.id, self.prompt_id = start.turn_id, start.prompt.id
        self.requests: list[InboxItem] = []
        self.steers: set[str] = set()
        self._resources, self._session, self._run, self._env = resources, session, run, env
        self._files = TurnFiles(resources, session.id, start, env)
        self._output = _Output()
        self._stop_note: str | None = None
        self._outcome: Outcome | None = None
        self._scope, self._finished = trio.CancelScope(), trio.Event()

    async def run(self) -> None:
        ending = problem = None
        try:
            with self._scope:
                self._files.begin()
                await self._files.before_prompt()
                ending = await self._execute()
        except Exception as error:
            problem = problem_of(error)
        with contained("The snapshot at a turn's end"):
            await self._files.finish(problem)
        output = self._output.ending_in("interrupted" if self._stop_note else ending)
        store = partial(self._store_end, output, problem)
        try:
            self._outcome = await self._session.update(store)
        except OmniError:
            self._finished.set()
            self._outcome = await self._session.update_when_possible(store)
        self._finished.set()

    async def _execute(self) -> str | None:
        """Returns how the command ended, unless it succeeded."""
        await self._files.hear(heard.ToolStarting(call_id=self.prompt_id))
        cwd = self._resources.record(self._session.id).session.cwd
        shell = shutil.which(self._env.get("SHELL") or "bash", path=self._env.get("PATH"))
        command = ["/bin/sh", "-c", _JOIN_STREAMS, shell or "/bin/sh", self._run.command]
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with trio.move_on_after(self._run.seconds):
            async with open_child(command, cwd, self._env) as child:
                async for chunk in child.stdout:
                    self._output.add(text := decoder.decode(chunk).replace("\0", "\ufffd"))
                    await self._session.work.hear(heard.Printed(self.prompt_id, text))
                    if self._output.length > limits.TEXT_BYTES:
                        return f"stopped after {limits.TEXT_BYTES // limits.MIB} MiB of output"
                self._output.add(decoder.decode(b"", final=True))
                status = await child.wait()
                return f"exit status {status}" if status else None
        return f"stopped after {self._run.seconds:g} s"

    def _store_end(self, output: str, problem: Problem | None, writer: Writer) -> Outcome:
        if not problem:
            writer.append(shell_message(ShellRun(self._run.command, output), self.prompt_id))
        outcome = Outcome(
            session=writer.id,
            status="failed" if problem else "stopped" if self._stop_note else "idle",
            reply=output,
            problem=problem,
            files=self._files.report(writer),
        )
        turns.end(writer, self.prompt_id, outcome, None, self._stop_note)
        self._files.store(writer)
        writer.effects.append(EngineOutOfSync())
        if self._resources.stopping.is_set():
            turns.hold(writer)
        turns.start_next(writer)
        return outcome

    @property
    def has_finished(self) -> bool:
        return self._finished.is_set()

    async def first_snapshot(self) -> str | None:
        return await self._files.start()

    def interrupt(self, note: str) -> None:
        self._stop_note = self._stop_note or note
        self._scope.cancel()

    async def wait(self) -> Outcome | None:
        await self._finished.wait()
        return self._outcome

    # With no engine, there is nothing to answer, to steer or to put in another mode.

    async def hear(self, event: heard.Event) -> None:
        pass

    async def decide(self, item_id: str, answer: Answer) -> None:
        raise AssertionError("it asks nothing")

    def offer_steers(self) -> None:
        pass

    def holding_back(self, message_ids: Collection[str]) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    async def change_mode(self) -> bool:
        return True
