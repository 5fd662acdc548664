"""A race's check: the command that judges an attempt, as the last part of its turn."""

from contextlib import suppress

import trio
from msgspec.structs import replace

from omni_daemon.engines.base import Environment
from omni_daemon.runtime.resources import Resources
from omni_daemon.store import attempts, queues, turns
from omni_daemon.store.writer import Writer
from omni_daemon.system.errors import contained, problem_of
from omni_daemon.system.processes import open_child
from omni_daemon.workspace.workspaces import checkout_at
from omni_daemon.workspace.worktrees import Worktree
from omni_protocol import events
from omni_protocol.messages import Note, first_line
from omni_protocol.views import Verdict, listed

_OUTPUT_BYTES = 16_000
_NOT_RUN = "The check was not run, since the turn did not finish."


class TurnCheck:
    def __init__(self, resources: Resources, session_id: str, env: Environment) -> None:
        self._resources, self._id, self._env = resources, session_id, env
        self._workspaces = resources.snapshots.workspaces
        self._scope = trio.CancelScope()
        self._stop_note: str | None = None
        self._has_begun = False
        self._verdict: Verdict | None = None
        self._output = b""
        self._written: list[str] = []

    def stop(self, note: str) -> bool:
        """Returns False if it has not begun. Otherwise the turn itself counts as finished."""
        if self._has_begun and not self._verdict:
            self._stop_note = self._stop_note or note
            self._scope.cancel()
        return self._has_begun

    async def run(self) -> None:
        """Call this once the turn has finished. It does nothing unless a check is due."""
        with contained("A race's check"):
            db, session = self._resources.database.reader, self._resources.record(self._id).session
            if (command := attempts.pending_check(db, self._id)) is None:
                return
            if session.replay and any(each.is_replayed for each in queues.of_session(db, self._id)):
                return
            self._has_begun = True
            self._resources.hub.publish(
                [events.Activity(self._id, f"checking: {first_line(command)}")]
            )
            worktree = self._workspaces.worktree(session.cwd)
            before = await self._snapshot(worktree)
            self._verdict = await self._judge(command, session.cwd)
            if worktree and before and (after := await self._snapshot(worktree)):
                await self._set_aside(worktree, before, after)

    def report(self, writer: Writer, *, has_finished: bool) -> Verdict | None:
        """Notes the verdict in the history, and returns it for the turn's outcome."""
        if (command := attempts.pending_check(writer.db, writer.id)) is None:
            return None
        if (verdict := self._verdict) is None:
            return None if has_finished else Verdict(passed=False, output=_NOT_RUN, finished=False)
        word = "passed" if verdict.passed else "failed" if verdict.finished else "did not finish"
        writer.append(Note("check", f"The check {word}: {first_line(command)}"))
        if self._written:
            text = f"The check changed these, which `apply` leaves out: {listed(self._written)}"
            writer.append(Note("files", text))
        if self._stop_note:
            turns.hold(writer)
        return verdict

    async def _judge(self, command: str, cwd: str) -> Verdict:
        try:
            with self._scope:
                status = await self._execute(command, cwd)
                return Verdict(passed=status == 0, output=self._text)
            why = self._stop_note
        except Exception as error:
            why = problem_of(error).message
        output = "\n".join(filter(None, (self._text.rstrip("\n"), why)))
        return Verdict(passed=False, output=output, finished=False)

    @property
    def _text(self) -> str:
        return self._output.decode(errors="replace")

    async def _execute(self, command: str, cwd: str) -> int:
        # One pipe keeps the output and the errors in the order in which they were printed.
        words = ["/bin/sh", "-c", 'exec /bin/sh -c -- "$0" 2>&1', command]
        async with open_child(words, cwd, self._env) as child:
            await child.stdin.aclose()
            async for chunk in child.stdout:
                self._output = (self._output + chunk)[-_OUTPUT_BYTES:]
            return await child.wait()

    async def _snapshot(self, worktree: Worktree | None) -> str | None:
        with suppress(Exception):  # The verdict matters more than what the check leaves behind.
            if worktree:
                return (await self._workspaces.snapshot(checkout_at(worktree.root, self._env))).id
        return None

    async def _set_aside(self, worktree: Worktree, before: str, after: str) -> None:
        """What the check wrote stays in the worktree, and is not the attempt's work."""
        if changes := await self._workspaces.changes(before, after):
            worktree = self._workspaces.worktree(worktree.root) or worktree
            self._workspaces.save(
                replace(worktree, inherited=worktree.steps_to(before), base=after)
            )
            self._written = [change.path for change in changes]
