"""`omni apply`: merging the changes in a session's worktree into the original checkout."""

import os

import trio
from msgspec.structs import replace

from omni_daemon.engines.base import Environment
from omni_daemon.features.caller import Caller
from omni_daemon.features.files import timeline
from omni_daemon.features.files.jobs import sessions_with_jobs_in
from omni_daemon.features.files.restore import Restore, git_env, require_no_turn_in
from omni_daemon.features.files.worktrees import move, owned_worktrees
from omni_daemon.features.lookup import find_session, make_current
from omni_daemon.features.registry import operation
from omni_daemon.features.sessions.job_notices import handover_notices
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import sessions
from omni_daemon.store.effects import EngineOutOfSync
from omni_daemon.store.sessions import StoredSession
from omni_daemon.store.writer import Writer
from omni_daemon.workspace.archive import Transition
from omni_daemon.workspace.capture import FileSnapshot
from omni_daemon.workspace.checkout import Checkout, branch_of, find_checkout
from omni_daemon.workspace.commits import is_in_history
from omni_daemon.workspace.paths import shown
from omni_daemon.workspace.workspaces import checkout_at
from omni_daemon.workspace.worktrees import Worktree
from omni_protocol.errors import OmniError
from omni_protocol.hints import Hint, Suggestion
from omni_protocol.messages import Note
from omni_protocol.requests.apply import Apply, FileReport, Merged
from omni_protocol.views import Session, listed


@operation
async def apply(daemon: Daemon, caller: Caller, request: Apply) -> Merged:
    record, workspaces = find_session(daemon, caller, request.session), daemon.snapshots.workspaces
    own_id, env = record.session.id, git_env(daemon, caller, record.session.id)
    worktree = workspaces.worktree(record.session.cwd)
    if worktree is None:
        message = f"Session {own_id} has no worktree: it works in {record.session.cwd} itself."
        hint = Hint(Suggestion("rerun", options=("--worktree",)), " makes a fork that has one.")
        raise OmniError("conflict", message, hint)
    if not workspaces.has(worktree.base):
        message = "The snapshot that this attempt started from held a secret, and was redacted."
        raise OmniError("not_found", message, f"Its files are still in {worktree.root}.")
    origin = _origin_of(worktree, env)
    require_no_turn_in(daemon, worktree.root)
    now = await workspaces.snapshot(checkout_at(worktree.root, env))
    superseded = _superseded(daemon, record, worktree, strict=request.replace)
    notices, instead = [], f"Commit or undo those changes, or copy by hand from {worktree.root}."
    if superseded and not request.replace:
        # The notice may be read after the apply, when the command would no longer work.
        notices = ["Without --replace, the changes of the turns that this attempt replaces stay."]
        option = f"`omni apply {own_id} --replace` first takes back"
        instead = f"{option} what the turns that this attempt replaces changed here."
    origin_cwd = os.path.join(worktree.origin, os.path.relpath(record.session.cwd, worktree.root))
    began_at = (await workspaces.manifest(worktree.steps_to(now.id)[0][0])).head
    notices += await trio.to_thread.run_sync(_branch_notices, origin, worktree, began_at)
    notices += handover_notices(
        daemon, own_id, "It stays in the worktree, and what it writes from now on is not applied."
    )
    restore = Restore(
        daemon=daemon,
        checkout=origin,
        steps=superseded if request.replace else [],
        cwd=origin_cwd,
        on_conflict=instead,
        attempt=await workspaces.attempt(worktree, now.id, env),
    )
    others = _rivals_in_worktrees(daemon, record.session)
    if request.dry_run:
        return Merged(
            session=record.session, files=await restore.preview(), others=others, notices=notices
        )

    async with restore.carried_out() as restored:
        if not os.path.isdir(origin_cwd):
            origin_cwd = worktree.origin

        def move_to_origin(writer: Writer) -> Session:
            writer.record.require_no_turn()
            restored.record(writer)
            move(writer.session, worktree.root, worktree.origin)
            writer.session.cwd = os.path.realpath(origin_cwd)
            writer.record.grants, writer.record.archived = [], False
            writer.effects.append(EngineOutOfSync())
            writer.append(Note("files", f"Applied to {worktree.origin}, where it now works."))
            make_current(caller, writer)
            return writer.session

        session = await daemon.update(own_id, move_to_origin)
    notices = await _clean_up_worktree(
        daemon, session, _applied(worktree, now, restored.report), env
    )
    if stopped := [rival for rival in others if daemon.record(rival).in_turn]:
        async with trio.open_nursery() as nursery:
            for rival in stopped:
                nursery.start_soon(_call_off, daemon, rival, own_id)
        notices.append(f"The attempts that had not ended are stopped: {listed(stopped)}.")
    return Merged(session=session, files=restored.report, others=others, notices=notices)


async def _call_off(daemon: Daemon, rival: str, winner: str) -> None:
    def settle(writer: Writer) -> None:
        if writer.record.state == "stopped":  # Nobody needs to go on with it.
            writer.record.state = "idle"

    await daemon.session(rival).interrupt(f"Stopped, since {winner} was applied.")
    await daemon.update(rival, settle)


def _origin_of(worktree: Worktree, env: Environment) -> Checkout:
    origin = checkout_at(worktree.origin, env)
    if not find_checkout(origin.root, env):
        message = (
            f"The repository at {origin.root} is not a project, so omni changes nothing in it."
        )
        raise OmniError("conflict", message, f"The attempt's files are in {worktree.root}.")
    return origin


def _branch_notices(origin: Checkout, worktree: Worktree, began_at: str | None) -> list[str]:
    """Warns if the checkout has left the branch or the commits that the attempt began on."""
    branch = branch_of(origin)
    now = f"the checkout is now on {branch or 'a detached HEAD'}. The changes go there."
    if worktree.branch and worktree.branch != branch:
        return [f"The attempt began on the branch {worktree.branch}, but {now}"]
    if began_at and not is_in_history(origin.git, began_at):
        return [f"The attempt began at {began_at[:12]}, in another line of commits: {now}"]
    return []


def _superseded(
    daemon: Daemon, record: StoredSession, worktree: Worktree, strict: bool
) -> list[Transition]:
    """Returns the steps that undo what the source and its forks changed after this fork began."""
    if worktree.next_effect is None:
        return []
    try:
        db = daemon.database.reader
        return timeline.back_since(
            db, record, worktree.next_effect, worktree.steps_done, worktree.origin
        )
    except OmniError:
        if strict:
            raise
        return []


def _rivals_in_worktrees(daemon: Daemon, session: Session) -> list[str]:
    rivals = (sessions.by_id_or_name(daemon.database.reader, rival) for rival in session.rivals)
    workspaces = daemon.snapshots.workspaces
    return [each.session.id for each in rivals if each and workspaces.worktree(each.session.cwd)]


def _applied(worktree: Worktree, now: FileSnapshot, report: FileReport) -> Worktree:
    skipped = sorted({*worktree.skipped, *report.skipped})
    return replace(worktree, base=now.id, inherited=[], skipped=skipped)


async def _clean_up_worktree(
    daemon: Daemon, session: Session, worktree: Worktree, env: Environment
) -> list[str]:
    """Removes the worktree unless it has the only copy of something. Returns the notices."""
    workspaces, stays = daemon.snapshots.workspaces, f"The worktree {worktree.root} stays"
    db = daemon.database.reader
    # An owner that no longer exists was removed with --keep-worktree.
    if worktree.is_given_away or (
        worktree.owner and not sessions.by_id_or_name(db, worktree.owner)
    ):
        workspaces.give_away(worktree)
        return [f"{stays}: it is yours."]
    workspaces.save(worktree := replace(worktree, owner=session.id))
    if worktree not in owned_worktrees(daemon, session.id, session.cwd):
        return [f"{stays}: another session works in it."]
    if sessions_with_jobs_in(daemon, worktree.root):
        return [f"{stays}: a background job runs in it. `omni jobs {session.id}` lists that."]
    try:
        found = await workspaces.remove_if_safe(worktree, env)
    except OmniError as error:
        return [f"{stays}. {error.problem.message}"]
    if found.kept_in:
        names = listed([*map(shown, found.inherited)])
        return [f"Only the worktree had your uncommitted {names}. It is kept in {found.kept_in}"]
    return [f"{stays}, as only it has {listed(found.names)}."] if found.names else []
