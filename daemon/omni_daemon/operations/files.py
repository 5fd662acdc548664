"""`apply` and `diff`."""

import os

import trio
from msgspec.structs import replace

from omni_daemon.engines.base import Environment
from omni_daemon.history.outline import messages_in
from omni_daemon.operations import operation, timeline
from omni_daemon.operations.caller import Caller
from omni_daemon.operations.restoring import Restore, checkout_of, git_env, require_no_turn_in
from omni_daemon.operations.worktrees import move, only_its_own
from omni_daemon.running.service import Service
from omni_daemon.store import chain, records, transcripts
from omni_daemon.store.database import Db
from omni_daemon.store.records import Record
from omni_daemon.store.writer import Writer
from omni_daemon.workspace.capture import Snapshot
from omni_daemon.workspace.checkout import Checkout, branch_of, find_checkout
from omni_daemon.workspace.committed import is_in_history
from omni_daemon.workspace.merge import Step
from omni_daemon.workspace.workspaces import checkout_at
from omni_daemon.workspace.worktrees import Worktree
from omni_protocol.errors import OmniError
from omni_protocol.messages import Note
from omni_protocol.requests.files import Apply, Compare, Comparison, FileReport, Merged, Side
from omni_protocol.views import Session, listed


@operation
async def apply(service: Service, caller: Caller, request: Apply) -> Merged:
    record, workspaces = caller.find(service, request.session), service.snapshots.workspaces
    own_id, env = record.session.id, git_env(service, caller, record.session.id)
    worktree = workspaces.worktree(record.session.cwd)
    if worktree is None:
        message = f"Session {own_id} has no worktree: it works in {record.session.cwd} itself."
        raise OmniError("conflict", message, "`omni rerun --worktree` makes a fork that has one.")
    if not workspaces.has(worktree.base):
        message = "The snapshot that this attempt started from held a secret, and was redacted."
        raise OmniError("not_found", message, f"Its files are still in {worktree.root}.")
    origin = _origin_of(worktree, env)
    require_no_turn_in(service, worktree.root)
    now = await workspaces.snapshot(checkout_at(worktree.root, env))
    superseded = _superseded(service, record, worktree, strict=request.replace)
    notices, instead = [], f"Commit or undo those changes, or copy by hand from {worktree.root}."
    if superseded and not request.replace:
        option = f"`omni apply {own_id} --replace` first takes back"
        notices = [f"{option} what the turns that this attempt replaces changed here."]
        instead = notices[0]
    home = os.path.join(worktree.origin, os.path.relpath(record.session.cwd, worktree.root))
    began_at = (await workspaces.record(worktree.steps_to(now.id)[0][0])).head
    notices += await trio.to_thread.run_sync(_moved_on, origin, worktree, began_at)
    restore = Restore(
        service=service,
        checkout=origin,
        steps=superseded if request.replace else [],
        cwd=home,
        on_conflict=instead,
        attempt=await workspaces.attempt(worktree, now.id, env),
    )
    others = _rivals_in_worktrees(service, record.session)
    if request.dry_run:
        return Merged(record.session, await restore.preview(), others, notices)

    async with restore.carried_out() as (report, record_change):
        if not os.path.isdir(home):
            home = worktree.origin

        def come_home(writer: Writer) -> Session:
            writer.record.require_no_turn()
            record_change(writer, False)
            move(writer.session, worktree.root, worktree.origin)
            writer.session.cwd = os.path.realpath(home)
            writer.record.grants, writer.record.archived, writer.engine_is_stale = [], False, True
            writer.append(Note("files", f"Applied to {worktree.origin}, where it now works."))
            caller.make_current(writer)
            return writer.session

        session = await service.update(own_id, come_home)
    notices = await _leave(service, session, _applied(worktree, now, report), env)
    return Merged(session, report, others, notices)


def _origin_of(worktree: Worktree, env: Environment) -> Checkout:
    origin = checkout_at(worktree.origin, env)
    if not find_checkout(origin.root, env):
        message = (
            f"The repository at {origin.root} is not a project, so omni changes nothing in it."
        )
        raise OmniError("conflict", message, f"The attempt's files are in {worktree.root}.")
    return origin


def _moved_on(origin: Checkout, worktree: Worktree, began_at: str | None) -> list[str]:
    """Says if the checkout is no longer on the line of work that the attempt was made for."""
    branch = branch_of(origin)
    now = f"the checkout is now on {branch or 'a detached HEAD'}. The changes go there."
    if worktree.branch and worktree.branch != branch:
        return [f"The attempt began on the branch {worktree.branch}, but {now}"]
    if began_at and not is_in_history(origin.git, began_at):
        return [f"The attempt began at {began_at[:12]}, in another line of commits: {now}"]
    return []


def _superseded(service: Service, record: Record, worktree: Worktree, strict: bool) -> list[Step]:
    if worktree.next_effect is None:
        return []
    try:
        db = service.database.glance
        return timeline.back_since(db, record, worktree.next_effect, worktree.origin)
    except OmniError:
        if strict:
            raise
        return []


def _rivals_in_worktrees(service: Service, session: Session) -> list[str]:
    rivals = (records.exactly(service.database.glance, rival) for rival in session.rivals)
    workspaces = service.snapshots.workspaces
    return [each.session.id for each in rivals if each and workspaces.worktree(each.session.cwd)]


def _applied(worktree: Worktree, now: Snapshot, report: FileReport) -> Worktree:
    skipped = sorted({*worktree.skipped, *report.skipped})
    return replace(worktree, base=now.id, inherited=[], skipped=skipped)


async def _leave(
    service: Service, session: Session, worktree: Worktree, env: Environment
) -> list[str]:
    """Removes the worktree unless something is only there. Returns the notices."""
    workspaces, stays = service.snapshots.workspaces, f"The worktree {worktree.root} stays"
    db = service.database.glance
    # An owner that no longer exists was removed with --keep-worktree.
    if worktree.is_given_away or (worktree.owner and not records.exactly(db, worktree.owner)):
        workspaces.give_away(worktree)
        return [f"{stays}: it is yours."]
    workspaces.save(worktree := replace(worktree, owner=session.id))
    if worktree not in only_its_own(service, session.id, session.cwd):
        return [f"{stays}: another session works in it."]
    try:
        only_there = (await workspaces.remove_if_safe(worktree, env)).names
    except OmniError as error:
        return [f"{stays}. {error.problem.message}"]
    return [f"{stays}, as only it has {listed(only_there)}."] if only_there else []


@operation
async def compare(service: Service, caller: Caller, request: Compare) -> Comparison:
    b = caller.find(service, request.b, "read")
    other = request.a or (b.session.parent.session if b.session.parent else None)
    if other is None:
        message = f"Session {b.session.id} is no fork, so it has no source to compare with."
        raise OmniError("usage", message, "Name two: `omni diff A B`.")
    a = caller.find(service, other, "read")
    comparison = await service.database.read(lambda db: _conversations(db, a, b))
    workspaces, env = service.snapshots.workspaces, git_env(service, caller, b.session.id)
    try:
        old, new = [await _files_of(service, record, env) for record in (a, b)]
        comparison.files = await workspaces.changes(old, new)
        if request.patch and comparison.files:
            comparison.patch = await workspaces.patch(old, new)
    except OmniError as error:
        comparison.notices.append(f"The files cannot be compared. {error.problem.message}")
    return comparison


def _conversations(db: Db, a: Record, b: Record) -> Comparison:
    keys = [[row.key for row in messages_in(chain.outline(db, each.head))] for each in (a, b)]
    differing = (at for at, (x, y) in enumerate(zip(*keys, strict=False)) if x != y)
    shared = next(differing, min(map(len, keys)))

    def side(record: Record, own: list[int]) -> Side:
        messages = enumerate((chain.get_message(db, key) for key in own[shared:]), shared)
        return Side(record.session, [transcripts.shown_message(m, at, True) for at, m in messages])

    return Comparison(shared, side(a, keys[0]), side(b, keys[1]), None)


async def _files_of(service: Service, record: Record, env: Environment) -> str:
    workspaces, session = service.snapshots.workspaces, record.session
    if worktree := workspaces.worktree(session.cwd):
        return (await workspaces.snapshot(checkout_at(worktree.root, env))).id
    checkout = checkout_of(session.cwd, env)
    if record.in_turn or not session.message_count:
        return (await workspaces.snapshot(checkout)).id
    last = session.message_count - 1
    return timeline.point_at(service.database.glance, record.head, last).snapshot
