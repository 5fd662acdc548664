from collections.abc import Callable
from contextlib import suppress

import trio
from msgspec import Struct

from omni_daemon.operations import operation, timeline
from omni_daemon.operations.caller import Caller
from omni_daemon.operations.prompts import deliver, earlier_answer, make_prompt
from omni_daemon.operations.restoring import Restore, checkout_of, git_env, require_no_turn_in
from omni_daemon.operations.sessions import shape_for
from omni_daemon.operations.timeline import Point
from omni_daemon.operations.trust import require_trust
from omni_daemon.operations.worktrees import in_new_worktrees, worktree_notice
from omni_daemon.running.service import Service
from omni_daemon.running.settling import Shape
from omni_daemon.running.setups import setup_for
from omni_daemon.store import anchors, chain, revisions, transcripts
from omni_daemon.store.chain import Head
from omni_daemon.store.records import Record
from omni_daemon.store.writer import Transaction, Writer
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message, Note, is_attached
from omni_protocol.requests.rerun import CheckRerun, PrepareRerun, Rerun, RerunCheck
from omni_protocol.requests.turns import Accepted
from omni_protocol.views import ShownMessage, listed

_REMARK_SECONDS = 5


class Fork(Struct):
    """A rerun that has been checked, and not yet made."""

    source: Record
    anchor: Message
    index: int
    head: Head
    shape: Shape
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
        shape, origin = self.shape, (self.source, self.anchor.id, self.head)
        writer = transaction.create(shape.session, shape.system, actor, summary, *origin)
        for notice in shape.notices:
            writer.append(Note("settings", notice))
        return writer


def plan_fork(service: Service, caller: Caller, request: Rerun | PrepareRerun) -> Fork:
    db = service.database.glance
    source = caller.find(service, request.session)
    head = source.head
    if isinstance(request, Rerun) and request.revision is not None:
        head = revisions.get(db, source.session.id, request.revision).head
    node = anchors.locate(db, source.session.id, head, request.message)
    shape = shape_for(service, caller, request.settings, source)
    anchor = chain.get_message(db, node.entry)
    return Fork(source, anchor, node.count - 1, anchors.boundary(db, head, node), shape, head)


async def worktree_point(service: Service, caller: Caller, request: Rerun) -> Point | None:
    """The files that a worktree for this rerun holds. None for those of now."""
    if request.current_files:
        return None
    fork = plan_fork(service, caller, request)
    runner = service.runners.get(fork.source.session.id)
    if runner and runner.turn:
        await runner.turn.files.start()
    return timeline.point_at(service.database.glance, fork.source_head, fork.index)


def _restore(service: Service, caller: Caller, fork: Fork) -> Restore:
    cwd, db = fork.shape.session.cwd, service.database.glance
    checkout = checkout_of(cwd, git_env(service, caller, fork.source.session.id))
    require_no_turn_in(service, checkout.root)
    steps = timeline.back_to(db, fork.source, fork.source_head, fork.index, checkout.root)
    return Restore(service, checkout, steps, cwd, "`--worktree` leaves this checkout alone.")


def _collides(fork: Fork, request: Rerun) -> bool:
    source, new = fork.source.session, fork.shape.session
    both_write = "read-only" not in (source.permissions, new.permissions)
    is_apart = request.worktree or source.cwd != new.cwd
    return fork.source.in_turn and both_write and not is_apart


def _require_one_way(request: Rerun) -> None:
    if request.worktree and request.files:
        raise OmniError("usage", "--worktree and --files exclude each other.", "Give one of them.")
    if request.current_files and not request.worktree:
        raise OmniError("usage", "--current-files is for a worktree.", "Add --worktree.")


@operation
async def rerun(service: Service, caller: Caller, request: Rerun) -> Accepted:
    _require_one_way(request)
    if earlier := earlier_answer(service.database.glance, request.key):
        return earlier
    fork = plan_fork(service, caller, request)
    source, prompt = fork.source.session.id, fork.prompt(request.text, request.literal)
    env = caller.env_for(service, source)
    require_trust(service, caller, fork.shape.session, env)  # Before any file is touched.

    async def start(also: Callable[[Writer, bool], None] | None = None) -> Accepted:
        def create(transaction: Transaction) -> Writer:
            writer = fork.create(transaction, caller.client)
            if also:
                also(writer, False)
            return writer

        return await deliver(
            service,
            caller,
            create,
            prompt,
            env,
            request.follow,
            request.key,
            timeout=request.timeout,
        )

    if request.worktree:
        session, env = fork.shape.session, caller.required_env(service, source)
        checkout = checkout_of(session.cwd, env)
        with caller.while_present():
            point = await worktree_point(service, caller, request)
            async with in_new_worktrees(service, [session], checkout, point, env):
                accepted = await start()
        accepted.notices.append(worktree_notice(accepted.session))
    elif request.files:
        async with _restore(service, caller, fork).carried_out() as (report, record_change):
            accepted = await start(record_change)
        accepted.notices += report.notices
    elif _collides(fork, request) and not request.share:
        hint = (
            f"Stop it with `omni interrupt {source}`, give the fork its own files with "
            "--worktree, or let both work there with --yes."
        )
        message = f"Session {source} is still running in {fork.shape.session.cwd}."
        raise OmniError("conflict", message, hint)
    else:
        accepted = await start()
        accepted.notices += await _changed_since(service, fork, accepted.session.id)
    return accepted


async def _changed_since(service: Service, fork: Fork, fork_id: str) -> list[str]:
    """It uses the snapshot that the fork's turn takes anyway, so the model is not kept waiting."""
    turn = service.runner(fork_id).turn
    # With no snapshot to go by there is nothing to say, and a remark is not worth a long wait.
    with suppress(OmniError), trio.move_on_after(_REMARK_SECONDS):
        then = timeline.point_at(service.database.glance, fork.source_head, fork.index).snapshot
        now = await turn.files.start() if turn else None
        if now and (changes := await service.snapshots.workspaces.changes(then, now)):
            return [
                f"Files have changed since message {fork.index}, and the fork has them as they are "
                f"now (see --files and --worktree): {listed([each.path for each in changes], 3)}"
            ]
    return []


@operation
async def check_rerun(service: Service, caller: Caller, request: CheckRerun) -> RerunCheck:
    asked = request.rerun
    _require_one_way(asked)
    fork = plan_fork(service, caller, asked)
    check = RerunCheck(fork.source.session.id, _collides(fork, asked), None)
    if asked.worktree:
        checkout_of(fork.shape.session.cwd, {})
        await worktree_point(service, caller, asked)
    elif asked.files and not check.collides:
        check.files = await _restore(service, caller, fork).preview()
    return check


@operation
async def prepare_rerun(service: Service, caller: Caller, request: PrepareRerun) -> ShownMessage:
    fork = plan_fork(service, caller, request)
    if not caller.is_agent:  # Before anything is typed in vain.
        require_trust(service, caller, fork.shape.session, caller.env)
    if request.start_engine and caller.env is not None and not caller.is_agent:
        setup = setup_for(service.config.get(), fork.shape.session, fork.shape.system, caller.env)
        history = chain.context_key(service.database.glance, fork.head)
        if spare := service.pool.prepare(setup, ("fork of", fork.source.session.id), history):
            caller.on_leaving.callback(spare.release_if_unclaimed)
    shown = transcripts.shown_message(fork.anchor, fork.index, brief=True)
    shown.text = fork.anchor.own_text if fork.anchor.role == "user" else ""
    return shown
