"""Changing the user's files together with the store, so that both change or neither does."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from omni_daemon.engines.base import Environment
from omni_daemon.features.caller import Caller
from omni_daemon.features.files.doubts import Doubts, doubts_in
from omni_daemon.features.files.relatives import changes_by_relatives
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import file_effects, idempotency_keys
from omni_daemon.store.file_effects import FileEffect
from omni_daemon.store.writer import Writer
from omni_daemon.system.processes import directory_gone
from omni_daemon.workspace.archive import Transition
from omni_daemon.workspace.checkout import Checkout, enclosing_checkout, find_checkout
from omni_daemon.workspace.merge import Attempt, MergeResult
from omni_daemon.workspace.workspaces import all_steps
from omni_protocol.errors import OmniError
from omni_protocol.requests.apply import FileReport
from omni_protocol.views import listed


def git_env(daemon: Daemon, caller: Caller, session_id: str | None) -> Environment:
    """Returns an environment for running git.

    It only says where git and its settings are, so the daemon's own will do as a fallback.
    """
    return caller.env_for(daemon, session_id) or os.environ


def checkout_of(cwd: str, env: Environment) -> Checkout:
    """Returns the checkout that holds `cwd`, or raises an error that says why there is none."""
    if checkout := find_checkout(cwd, env):
        return checkout
    if not os.path.isdir(cwd):
        raise directory_gone(cwd)
    hint = "After `git init`, omni keeps snapshots from the next turn on."
    if around := enclosing_checkout(cwd, env):
        message = f"The repository at {around.root} is not a project, so {cwd} has no snapshots."
        hint = "After `git init` in a project's own folder, omni keeps snapshots of that."
        raise OmniError("not_found", message, f"No file was changed. {hint}")
    raise OmniError("not_found", f"{cwd} is in no git repository, so it has no snapshots.", hint)


def require_no_turn_in(daemon: Daemon, root: str) -> None:
    """Refuses while any session has a turn running in the checkout at `root`."""
    for live in daemon.live_sessions.values():
        if live.turn:
            record = daemon.record(live.id)
            checkout = find_checkout(record.session.cwd, {})
            if checkout and checkout.root == root:
                record.require_no_turn()


@dataclass(kw_only=True)
class Restored:
    """Files that have been changed. They are changed back unless `record` is committed."""

    report: FileReport
    steps: list[Transition]
    label: str
    """After a crash, an idempotency key with this label shows that the change was committed."""

    def record(self, writer: Writer, *, revision: int | None = None) -> None:
        """Stores the change. If a `revision` is given, undoing it will undo the change too."""
        if self.steps:
            effect = FileEffect(root=self.report.root, steps=self.steps)
            file_effects.save(writer.db, writer.record, revision, effect)
            idempotency_keys.add(writer.db, self.label, writer.id, "")


@dataclass(kw_only=True)
class Restore:
    """A planned change to a checkout: `steps` between snapshots, and then an attempt's work."""

    daemon: Daemon
    checkout: Checkout
    steps: list[Transition]
    cwd: str
    """The directory of the session that the change is made for."""
    on_conflict: str
    """The hint to give if the user's own edits conflict with the change."""
    attempt: Attempt | None = None
    session_id: str | None = None
    """The session that goes back, if the steps may reverse its relatives' changes too."""

    async def preview(self) -> FileReport:
        require_no_turn_in(self.daemon, self.checkout.root)
        workspaces = self.daemon.snapshots.workspaces
        outcome = await workspaces.preview(self.checkout, self.steps, self.attempt)
        return self._report(outcome, await doubts_in(self.daemon, self.steps), await self._others())

    @asynccontextmanager
    async def carried_out(self) -> AsyncIterator[Restored]:
        """Changes the files, and changes them back unless the body commits `Restored.record`."""
        doubts, others = await doubts_in(self.daemon, self.steps), await self._others()
        require_no_turn_in(self.daemon, self.checkout.root)
        workspaces, label = self.daemon.snapshots.workspaces, f"files-{os.urandom(8).hex()}"
        applying = workspaces.applying(self.checkout, self.steps, label, self.cwd, self.attempt)
        async with applying as outcome:
            steps = all_steps(self.steps, self.attempt)
            yield Restored(report=self._report(outcome, doubts, others), steps=steps, label=label)

    async def _others(self) -> dict[str, set[str]]:
        if self.session_id is None:
            return {}
        return await changes_by_relatives(self.daemon, self.steps, self.session_id)

    def _report(
        self, outcome: MergeResult, doubts: Doubts, others: dict[str, set[str]]
    ) -> FileReport:
        if outcome.conflicts:
            message = f"Other changes in {self.checkout.root} conflict: {listed(outcome.conflicts)}"
            raise OmniError("conflict", message, f"Nothing was changed. {self.on_conflict}")
        return FileReport(
            root=self.checkout.root,
            changes=outcome.changes,
            skipped=outcome.skipped,
            spans_commits=outcome.spans_commits,
            notices=[*_notices(outcome, doubts, others)],
        )


def _notices(outcome: MergeResult, doubts: Doubts, others: dict[str, set[str]]) -> Iterator[str]:
    for session, paths in others.items():
        if names := listed([each.path for each in outcome.changes if each.path in paths]):
            yield f"This also takes back what the related session {session} changed: {names}"
    if names := listed([each.path for each in outcome.changes if each.path in doubts.uncertain]):
        yield f"Uncertain whether the agent or you changed these during the turn: {names}"
    if names := listed(sorted(doubts.beside_jobs)):
        yield f"Changes that you or a background job made between tool calls stay: {names}"
    if names := listed(outcome.spared):
        yield f"Your uncommitted work is kept, although the attempt discarded it: {names}"
    if names := listed(outcome.revived):
        yield f"Brought back although you had deleted it, as the attempt changed it: {names}"
    if names := listed(outcome.growing):
        yield f"Left as it is, as it looks like a log that was written to since: {names}"
    if names := listed(outcome.moved_in):
        yield f"Not removed, as it may be the only copy of an ignored or oversized file: {names}"
    if names := listed(outcome.copied):
        yield f"What may be your only copy of {names} is kept in {outcome.copies}"
