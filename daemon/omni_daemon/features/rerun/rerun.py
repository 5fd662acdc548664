from collections.abc import Callable
from contextlib import suppress

import trio
from msgspec import Struct

from omni_daemon.features.caller import Caller
from omni_daemon.features.files import timeline
from omni_daemon.features.files.restore import Restore, checkout_of, git_env, require_no_turn_in
from omni_daemon.features.files.timeline import Point
from omni_daemon.features.files.worktrees import in_new_worktrees, worktree_notice
from omni_daemon.features.registry import operation
from omni_daemon.features.send.submit import deliver, earlier_answer, make_prompt
from omni_daemon.features.sessions.settings import Resolved, resolve_settings
from omni_daemon.features.sessions.trust import require_trust
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.spec import spec_for
from omni_daemon.store import chain, message_refs, revisions, transcripts
from omni_daemon.store.chain import Head
from omni_daemon.store.sessions import StoredSession
from omni_daemon.store.writer import Transaction, Writer
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message, Note, is_attached
from omni_protocol.requests.rerun import CheckRerun, PrepareRerun, Rerun, RerunCheck
from omni_protocol.requests.send import Accepted
from omni_protocol.views import ShownMessage, listed

_REMARK_SECONDS = 5


class Fork(Struct, kw_only=True):
    """A rerun that has been checked, and not yet made."""

    source: StoredSession
    anchor: Message
    index: int
    head: Head
    resolved: Resolved
    source_head: Head
    """The history that the anchor is in."""

    def prompt(self, text: str | None, literal: bool) -> Message:
        if self.anchor.role != "user":
            if text is None:
                message = f"Message {self.index} is not a prompt, so there is nothing to resend."
                raise OmniError("usage", message, "Give the text to send after it.")
            return make_prompt(text, (), literal)
        attached = tuple(filter(is_attached, self.anchor.parts))
        if text is None:
            return Message("user", self.anchor.parts, literal=self.anchor.literal)
        return make_prompt(text, attached, literal)

    def create(self, transaction: Transaction, actor: str) -> Writer:
        summary = f"fork of {self.source.session.id} at message {self.index}"
        resolved, origin = self.resolved, (self.source, self.anchor.id, self.head)
        writer = transaction.create(resolved.session, resolved.system, actor, summary, *origin)
        for notice in resolved.notices:
            writer.append(Note("settings", notice))
        return writer


def plan_fork(daemon: Daemon, caller: Caller, request: Rerun | PrepareRerun) -> Fork:
    db = daemon.database.reader
    source = caller.find(daemon, request.session)
    head = source.head
    if isinstance(request, Rerun) and request.revision is not None:
        head = revisions.get(db, source.session.id, request.revision).head
    node = message_refs.locate(db, source.session.id, head, request.message)
    resolved = resolve_settings(daemon, caller, request.settings, source)
    anchor = chain.get_message(db, node.entry)
    return Fork(
        source=source,
        anchor=anchor,
        index=node.count - 1,
        head=message_refs.boundary(db, head, node),
        resolved=resolved,
        source_head=head,
    )


async def worktree_point(daemon: Daemon, caller: Caller, request: Rerun) -> Point | None:
    """The files that a worktree for this rerun holds. None for those of now."""
    if request.current_files:
        return None
    fork = plan_fork(daemon, caller, request)
    if turn := daemon.turn_of(fork.source.session.id):
        await turn.first_snapshot()
    return timeline.point_at(daemon.database.reader, fork.source_head, fork.index)


def _restore(daemon: Daemon, caller: Caller, fork: Fork) -> Restore:
    cwd, db = fork.resolved.session.cwd, daemon.database.reader
    checkout = checkout_of(cwd, git_env(daemon, caller, fork.source.session.id))
    require_no_turn_in(daemon, checkout.root)
    steps = timeline.back_to(db, fork.source, fork.source_head, fork.index, checkout.root)
    return Restore(daemon, checkout, steps, cwd, "`--worktree` leaves this checkout alone.")


def _collides(fork: Fork, request: Rerun) -> bool:
    source, new = fork.source.session, fork.resolved.session
    both_write = "read-only" not in (source.permissions, new.permissions)
    is_apart = request.worktree or source.cwd != new.cwd
    return fork.source.in_turn and both_write and not is_apart


def _require_one_way(request: Rerun) -> None:
    if request.worktree and request.files:
        raise OmniError("usage", "--worktree and --files exclude each other.", "Give one of them.")
    if request.current_files and not request.worktree:
        raise OmniError("usage", "--current-files is for a worktree.", "Add --worktree.")


@operation
async def rerun(daemon: Daemon, caller: Caller, request: Rerun) -> Accepted:
    _require_one_way(request)
    if earlier := earlier_answer(daemon.database.reader, request.key):
        return earlier
    fork = plan_fork(daemon, caller, request)
    source, prompt = fork.source.session.id, fork.prompt(request.text, request.literal)
    env = caller.env_for(daemon, source)
    require_trust(daemon, caller, fork.resolved.session, env)  # Before any file is touched.

    async def start(also: Callable[[Writer, bool], None] | None = None) -> Accepted:
        def create(transaction: Transaction) -> Writer:
            writer = fork.create(transaction, caller.client)
            if also:
                also(writer, False)
            return writer

        return await deliver(
            daemon,
            caller,
            create,
            prompt,
            env,
            request.follow,
            request.key,
            timeout=request.timeout,
        )

    if request.worktree:
        session, env = fork.resolved.session, caller.required_env(daemon, source)
        checkout = checkout_of(session.cwd, env)
        with caller.while_present():
            point = await worktree_point(daemon, caller, request)
            async with in_new_worktrees(daemon, [session], checkout, point, env):
                accepted = await start()
        accepted.notices.append(worktree_notice(accepted.session))
    elif request.files:
        async with _restore(daemon, caller, fork).carried_out() as (report, record_change):
            accepted = await start(record_change)
        accepted.notices += report.notices
    elif _collides(fork, request) and not request.share:
        hint = (
            f"Stop it with `omni interrupt {source}`, give the fork its own files with "
            "--worktree, or let both work there with --yes."
        )
        message = f"Session {source} is still running in {fork.resolved.session.cwd}."
        raise OmniError("conflict", message, hint)
    else:
        accepted = await start()
        accepted.notices += await _changed_since(daemon, fork, accepted.session.id)
    return accepted


async def _changed_since(daemon: Daemon, fork: Fork, fork_id: str) -> list[str]:
    """It uses the snapshot that the fork's turn takes anyway, so the model is not kept waiting."""
    turn = daemon.turn_of(fork_id)
    # With no snapshot to go by there is nothing to say, and a remark is not worth a long wait.
    with suppress(OmniError), trio.move_on_after(_REMARK_SECONDS):
        then = timeline.point_at(daemon.database.reader, fork.source_head, fork.index).snapshot
        now = await turn.first_snapshot() if turn else None
        if now and (changes := await daemon.snapshots.workspaces.changes(then, now)):
            return [
                f"Files have changed since message {fork.index}, and the fork has them as they are "
                f"now (see --files and --worktree): {listed([each.path for each in changes], 3)}"
            ]
    return []


@operation
async def check_rerun(daemon: Daemon, caller: Caller, request: CheckRerun) -> RerunCheck:
    asked = request.rerun
    _require_one_way(asked)
    fork = plan_fork(daemon, caller, asked)
    check = RerunCheck(fork.source.session.id, _collides(fork, asked), None)
    if asked.worktree:
        checkout_of(fork.resolved.session.cwd, {})
        await worktree_point(daemon, caller, asked)
    elif asked.files and not check.collides:
        check.files = await _restore(daemon, caller, fork).preview()
    return check


@operation
async def prepare_rerun(daemon: Daemon, caller: Caller, request: PrepareRerun) -> ShownMessage:
    fork = plan_fork(daemon, caller, request)
    if not caller.is_agent:  # Before anything is typed in vain.
        require_trust(daemon, caller, fork.resolved.session, caller.env)
    if request.start_engine and caller.env is not None and not caller.is_agent:
        spec = spec_for(
            daemon.config.get(), fork.resolved.session, fork.resolved.system, caller.env
        )
        history = chain.context_key(daemon.database.reader, fork.head)
        caller.on_leaving.callback(daemon.prepare_fork(spec, fork.source.session.id, history))
    shown = transcripts.shown_message(fork.anchor, fork.index, brief=True)
    shown.text = fork.anchor.own_text if fork.anchor.role == "user" else ""
    return shown
