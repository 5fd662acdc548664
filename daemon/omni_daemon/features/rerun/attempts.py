"""Starting attempts: new sessions or forks that each get the same prompt and their files.

A rerun is one attempt, and a race is one or more. Either all of them start or none does.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec import Struct

from omni_daemon.engines.base import Environment
from omni_daemon.features.caller import Caller
from omni_daemon.features.files import timeline
from omni_daemon.features.files.restore import (
    Restore,
    Restored,
    checkout_of,
    git_env,
    require_no_turn_in,
)
from omni_daemon.features.files.timeline import Point
from omni_daemon.features.files.worktrees import in_new_worktrees, worktree_notice
from omni_daemon.features.lookup import make_current
from omni_daemon.features.rerun.fork import Anchor, create_fork, would_collide
from omni_daemon.features.rerun.fork_files import Files
from omni_daemon.features.rerun.replay import submit_replay
from omni_daemon.features.send.submit import earlier_answer, make_prompt, submit
from omni_daemon.features.sessions.trust import require_trust
from omni_daemon.history.replay import Step, afresh, prompts_in
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.settings import Resolved
from omni_daemon.store.attempts import StoredAttempt
from omni_daemon.store.attempts import save as save_attempt
from omni_daemon.store.database import Db
from omni_daemon.store.writer import Transaction, Writer
from omni_protocol.errors import OmniError
from omni_protocol.hints import Hint, Suggestion
from omni_protocol.messages import Note
from omni_protocol.requests.apply import FileReport
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.send import Accepted, Send


class Attempts(Struct, kw_only=True):
    """Attempts that have been planned. Nothing is created until `start` is called."""

    task: Rerun | Send
    """It gives the prompt, the idempotency key and the time limit."""
    anchor: Anchor | None
    """The attempts are forks at this message. With None, they are new sessions."""
    settings: list[Resolved]
    """There is one item for each attempt, and all have the same directory."""
    files: Files
    later: list[Step] | None = None
    """A replay has the steps that follow its first prompt here."""
    record: StoredAttempt | None = None
    """What the store keeps of each attempt of a race."""

    @property
    def cwd(self) -> str:
        return self.settings[0].session.cwd

    @property
    def source_id(self) -> str | None:
        return self.anchor.source.session.id if self.anchor else None

    @property
    def collides(self) -> bool:
        if self.anchor is None or self.files.is_worktree:
            return False
        return any(would_collide(self.anchor.source, each.session) for each in self.settings)

    def new_steps(self) -> list[Step]:
        """Returns the prompts with new ids, because each attempt needs its own messages."""
        task, later = self.task, afresh(self.later or ())
        if isinstance(task, Send):
            first = make_prompt(task.text, task.attachments, literal=task.literal)
        else:
            assert self.anchor, "a rerun has an anchor"
            if task.text is None and self.anchor.message.role != "user" and prompts_in(later):
                return later
            first = self.anchor.prompt(task.text, literal=task.literal)
        return [Step(entry=first, is_sent=True), *later]


def later_steps(daemon: Daemon, task: Rerun | Send, anchor: Anchor | None) -> list[Step] | None:
    is_replay = isinstance(task, Rerun) and task.replay
    return anchor.later_steps(daemon.database.reader) if anchor and is_replay else None


def attempt_keys(key: str | None, count: int) -> list[str | None]:
    """Returns an idempotency key for each attempt. The first has the request's own key."""
    return [key, *(f"{key}#{number}" if key else None for number in range(1, count))]


def earlier_answers(db: Db, key: str | None, count: int) -> list[Accepted]:
    """Returns the attempts that a request with this key has started and that still exist."""
    return [answer for each in attempt_keys(key, count) if (answer := earlier_answer(db, each))]


async def check_files(daemon: Daemon, caller: Caller, attempts: Attempts) -> FileReport | None:
    """Fails as `start` would for want of a repository or a snapshot, and changes nothing.

    If files would be restored in place, it returns what that would do.
    """
    if attempts.files.is_worktree:
        checkout_of(attempts.cwd, git_env(daemon, caller, attempts.source_id))
        await _worktree_point(daemon, attempts)
    elif attempts.files is Files.RESTORED and not attempts.collides:
        return await _restore(daemon, caller, attempts).preview()
    return None


async def start(daemon: Daemon, caller: Caller, attempts: Attempts) -> list[Accepted]:
    """Sets up the files, then creates the sessions and submits their prompts in one transaction."""
    steps = [attempts.new_steps() for _ in attempts.settings]
    is_alone = len(steps) == 1
    # With no environment, as over HTTP, a single fork is still made and its prompt is held.
    can_hold = is_alone and not attempts.files.is_worktree
    find_env = caller.env_for if can_hold else caller.required_env
    env = find_env(daemon, attempts.source_id)
    for resolved in attempts.settings:  # Trust is checked before any file is touched.
        require_trust(daemon, caller, resolved.session, env)

    async with _files_set_up(daemon, caller, attempts) as restored:
        answers = await daemon.transact(
            lambda transaction: _submit_all(
                daemon, caller, transaction, attempts, steps, env, restored
            ),
            follower=caller.listener if attempts.task.follow else None,
        )
    if restored:
        answers[0].notices += restored.report.notices
    if is_alone and attempts.files.is_worktree:
        answers[0].notices.append(worktree_notice(answers[0].session))
    return answers


def _submit_all(
    daemon: Daemon,
    caller: Caller,
    transaction: Transaction,
    attempts: Attempts,
    steps: list[list[Step]],
    env: Environment | None,
    restored: Restored | None,
) -> list[Accepted]:
    task = attempts.task
    # A repeat on another connection may have been stored while the files were set up.
    if earlier := earlier_answers(transaction.db, task.key, len(steps)):
        return earlier
    writers = [_create(transaction, attempts.anchor, s, caller.client) for s in attempts.settings]
    if restored:
        restored.record(writers[0])
    if len(writers) == 1:
        make_current(caller, writers[0])
    answers = []
    keys, settings = attempt_keys(task.key, len(writers)), attempts.settings
    for writer, resolved, own, key in zip(writers, settings, steps, keys, strict=True):
        writer.session.rivals = [other.id for other in writers if other is not writer]
        if attempts.record:
            save_attempt(writer.db, writer.id, attempts.record)
        prompts, limit = prompts_in(own), task.timeout
        # These check trust again, because older files may bring other hooks and settings.
        if attempts.later is None:
            accepted = submit(daemon, caller, writer, prompts[0], env=env, timeout=limit, key=key)
        else:
            summary = f"{len(prompts)} prompts" if prompts[1:] else "1 prompt"
            writer.begin_revision("replay", summary, caller.client)
            accepted = submit_replay(daemon, caller, writer, own, env=env, timeout=limit, key=key)
        if attempts.anchor is None:  # A fork has these notices as notes in its history.
            accepted.notices += resolved.notices
        answers.append(accepted)
    return answers


def _create(
    transaction: Transaction, anchor: Anchor | None, resolved: Resolved, actor: str
) -> Writer:
    if anchor is None:
        return transaction.create(resolved.session, resolved.system, actor)
    writer = create_fork(transaction, anchor, resolved, actor)
    for notice in resolved.notices:
        writer.append(Note("settings", notice))
    return writer


@asynccontextmanager
async def _files_set_up(
    daemon: Daemon, caller: Caller, attempts: Attempts
) -> AsyncIterator[Restored | None]:
    """Gives the attempts their files, and undoes that unless the body creates the sessions."""
    match attempts.files:
        case Files.WORKTREE_AS_THEN | Files.WORKTREE_AS_NOW:
            env = caller.required_env(daemon, attempts.source_id)
            checkout = checkout_of(attempts.cwd, env)
            sessions = [resolved.session for resolved in attempts.settings]
            with caller.while_connected():  # Preparing a worktree can take minutes.
                point = await _worktree_point(daemon, attempts)
                async with in_new_worktrees(daemon, sessions, checkout, point, env):
                    yield None
        case Files.RESTORED:
            async with _restore(daemon, caller, attempts).carried_out() as restored:
                yield restored
        case Files.SHARED if attempts.collides:
            hint = Hint(
                "Stop it with ",
                Suggestion("interrupt", attempts.source_id),
                ", give the fork its own files with --worktree, or let both work there with --yes.",
            )
            message = f"Session {attempts.source_id} is still running in {attempts.cwd}."
            raise OmniError("conflict", message, hint)
        case Files.SHARED | Files.SHARED_ANYWAY:
            yield None


async def _worktree_point(daemon: Daemon, attempts: Attempts) -> Point | None:
    """Returns the files that the worktrees start from, or None for the files as they are now."""
    if attempts.files is Files.WORKTREE_AS_NOW or (anchor := attempts.anchor) is None:
        return None
    if turn := daemon.turn_of(anchor.source.session.id):
        await turn.first_snapshot()  # The anchor may be this turn's prompt.
    return timeline.point_at(daemon.database.reader, anchor.source_head, anchor.index)


def _restore(daemon: Daemon, caller: Caller, attempts: Attempts) -> Restore:
    anchor, db = attempts.anchor, daemon.database.reader
    assert anchor, "only a fork has earlier files to go back to"
    checkout = checkout_of(attempts.cwd, git_env(daemon, caller, attempts.source_id))
    require_no_turn_in(daemon, checkout.root)
    return Restore(
        daemon=daemon,
        checkout=checkout,
        steps=timeline.back_to(db, anchor.source, anchor.source_head, anchor.index, checkout.root),
        cwd=attempts.cwd,
        on_conflict="`--worktree` leaves this checkout alone.",
        session_id=anchor.source.session.id,
    )
