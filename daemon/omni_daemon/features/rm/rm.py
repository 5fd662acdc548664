"""`omni rm`: deleting a session, and deciding what happens to its worktrees."""

from contextlib import suppress

from omni_daemon.engines.base import Environment
from omni_daemon.features.caller import Caller
from omni_daemon.features.files.restore import git_env
from omni_daemon.features.files.worktrees import owned_worktrees, reassign_worktrees
from omni_daemon.features.lookup import find_session
from omni_daemon.features.redact.stale_copies import drop_stale_copies
from omni_daemon.features.registry import operation
from omni_daemon.features.rm import tables
from omni_daemon.features.sessions.job_notices import removal_notices
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import approvals, file_effects, native_copies
from omni_daemon.store.writer import Transaction
from omni_daemon.workspace.last_copy.before_removal import UnsavedWork
from omni_daemon.workspace.paths import shown
from omni_daemon.workspace.worktrees import Worktree
from omni_protocol.errors import OmniError
from omni_protocol.events import SessionRemoved
from omni_protocol.requests.rm import CheckRemoval, Losses, Remove, WorktreeFate
from omni_protocol.views import listed


@operation
async def check_removal(daemon: Daemon, caller: Caller, request: CheckRemoval) -> Losses:
    record, workspaces = find_session(daemon, caller, request.session), daemon.snapshots.workspaces
    record.require_no_turn()
    session, env = record.session, git_env(daemon, caller, record.session.id)
    discarded, notices = {}, removal_notices(daemon, session.id)
    if copies := native_copies.files_of(daemon.database.reader, [session.id]):
        notices.append(f"Copies in the engines' own folders stay: {listed(copies)}")
    for worktree in owned_worktrees(daemon, session.id, session.cwd):
        if request.worktree == "if applied":
            found = await _require_safe(daemon, session.id, worktree, env)
            if inherited := listed([*map(shown, found.inherited)]):
                kept = f"Uncommitted work that only the worktree has moves to {workspaces.kept}"
                notices.append(f"{kept}: {inherited}")
        elif request.worktree == "discard" and (names := await _only_in(daemon, worktree, env)):
            discarded[worktree.root] = names
    effects = file_effects.lost_with(daemon.database.reader, record)
    return Losses(
        worktrees=discarded,
        snapshots=len([*filter(workspaces.has, file_effects.snapshots_in(effects))]),
        taken_away=await workspaces.taken_away(file_effects.restored_in(effects)),
        notices=notices,
    )


@operation
async def rm(daemon: Daemon, caller: Caller, request: Remove) -> list[str]:
    record = find_session(daemon, caller, request.session)
    record.require_no_turn()
    session, env = record.session, git_env(daemon, caller, record.session.id)
    worktrees = owned_worktrees(daemon, session.id, session.cwd)
    if request.worktree == "if applied":
        for worktree in worktrees:
            await _require_safe(daemon, session.id, worktree, env)
    if request.worktree == "keep":
        # A worktree that another session shares is kept too, or it would be removed with that one.
        here = daemon.snapshots.workspaces.worktree(session.cwd)
        worktrees += [here] if here and here not in worktrees else []
    await remove_session(daemon, session.id)
    reassign_worktrees(daemon, session.id)
    folders = [await _dispose(daemon, each, request.worktree, env) for each in worktrees]
    return [folder for folder in folders if folder]


async def _dispose(
    daemon: Daemon, worktree: Worktree, fate: WorktreeFate, env: Environment
) -> str | None:
    """Returns the folder that is left to the user, if there is one."""
    workspaces = daemon.snapshots.workspaces
    if fate == "discard":
        await workspaces.remove_worktree(worktree)
        return None
    if fate != "keep":
        with suppress(OmniError):  # A worktree that cannot be checked stays.
            return await workspaces.clear_away(worktree, env)
    return workspaces.give_away(worktree)


async def _only_in(daemon: Daemon, worktree: Worktree, env: Environment) -> list[str]:
    try:
        found = await daemon.snapshots.workspaces.unsaved_work(worktree, env)
    except OmniError as error:
        return [f"all its files, which omni cannot check ({error.problem.message})"]
    return [*found.names, *map(shown, found.inherited)]


async def _require_safe(
    daemon: Daemon, session_id: str, worktree: Worktree, env: Environment
) -> UnsavedWork:
    hint = "`--force` deletes it all the same, and `--keep-worktree` leaves it where it is."
    try:
        found = await daemon.snapshots.workspaces.unsaved_work(worktree, env)
    except OmniError as error:
        message = f"The worktree {worktree.root} may hold unapplied work. {error.problem.message}"
        raise OmniError("conflict", message, hint) from None
    if not found.names:
        return found
    if found.history:
        hint = f"`git branch NAME COMMIT` keeps a commit. {hint}"
    message = f"Only the worktree {worktree.root} has {listed(found.names)}."
    inside = file_effects.sessions_within(daemon.database.reader, worktree.root)
    if found.changes and session_id in inside:
        message = f"The worktree {worktree.root} has unapplied changes: {listed(found.names)}"
        hint = f"`omni apply {session_id}` merges them into the checkout. {hint}"
    raise OmniError("conflict", message, hint)


async def remove_session(daemon: Daemon, session_id: str) -> None:
    def delete(transaction: Transaction) -> None:
        writer = transaction.open(session_id)
        writer.record.require_no_turn()
        approvals.withdraw_about(transaction, session_id)
        tables.remove(transaction.db, writer.record)
        file_effects.forget_if_unused(transaction.db, writer.record.family)
        del transaction.writers[session_id]
        transaction.events.append(SessionRemoved(session_id))

    async with daemon.indexer.paused():
        await daemon.transact(delete)
    daemon.snapshots.reclaim_soon()
    await daemon.forget(session_id)
    await drop_stale_copies(daemon, f"Session {session_id} is removed")
