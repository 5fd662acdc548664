from contextlib import suppress

from omni_daemon.engines.base import Environment
from omni_daemon.operations import operation
from omni_daemon.operations.caller import Caller
from omni_daemon.operations.restoring import git_env
from omni_daemon.operations.worktrees import only_its_own, pass_on
from omni_daemon.running.purging import purge
from omni_daemon.running.service import Service
from omni_daemon.store import approvals, removal, snapshots
from omni_daemon.store.writer import Transaction
from omni_daemon.workspace.worktrees import Worktree
from omni_protocol.errors import OmniError
from omni_protocol.events import SessionRemoved
from omni_protocol.requests.removal import CheckRemoval, Losses, Remove, WorktreeFate
from omni_protocol.views import listed


@operation
async def check_removal(service: Service, caller: Caller, request: CheckRemoval) -> Losses:
    record, workspaces = caller.find(service, request.session), service.snapshots.workspaces
    record.require_no_turn()
    session, env = record.session, git_env(service, caller, record.session.id)
    discarded = {}
    for worktree in only_its_own(service, session.id, session.cwd):
        if request.worktree == "if applied":
            await _require_safe(service, session.id, worktree, env)
        elif request.worktree == "discard" and (names := await _only_in(service, worktree, env)):
            discarded[worktree.root] = names
    effects = snapshots.lost_with(service.database.glance, record)
    return Losses(
        worktrees=discarded,
        snapshots=len([*filter(workspaces.has, snapshots.snapshots_in(effects))]),
        taken_away=await workspaces.taken_away(snapshots.restored_in(effects)),
    )


@operation
async def remove(service: Service, caller: Caller, request: Remove) -> list[str]:
    record = caller.find(service, request.session)
    record.require_no_turn()
    session, env = record.session, git_env(service, caller, record.session.id)
    worktrees = only_its_own(service, session.id, session.cwd)
    if request.worktree == "if applied":
        for worktree in worktrees:
            await _require_safe(service, session.id, worktree, env)
    if request.worktree == "keep":
        # Also one that another session works in, which would otherwise go with that one.
        here = service.snapshots.workspaces.worktree(session.cwd)
        worktrees += [here] if here and here not in worktrees else []
    await remove_session(service, session.id)
    pass_on(service, session.id)
    folders = [await _dispose(service, each, request.worktree, env) for each in worktrees]
    return [folder for folder in folders if folder]


async def _dispose(
    service: Service, worktree: Worktree, fate: WorktreeFate, env: Environment
) -> str | None:
    """Returns the folder that is left to the user, if there is one."""
    workspaces = service.snapshots.workspaces
    if fate == "discard":
        await workspaces.remove_worktree(worktree)
        return None
    if fate != "keep":
        with suppress(OmniError):  # What cannot be checked stays.
            return await workspaces.clear_away(worktree, env)
    return workspaces.give_away(worktree)


async def _only_in(service: Service, worktree: Worktree, env: Environment) -> list[str]:
    try:
        return (await service.snapshots.workspaces.leftovers(worktree, env)).names
    except OmniError as error:
        return [f"all its files, which omni cannot check ({error.problem.message})"]


async def _require_safe(
    service: Service, session_id: str, worktree: Worktree, env: Environment
) -> None:
    hint = "`--force` deletes it all the same, and `--keep-worktree` leaves it where it is."
    try:
        found = await service.snapshots.workspaces.leftovers(worktree, env)
    except OmniError as error:
        message = f"The worktree {worktree.root} may hold unapplied work. {error.problem.message}"
        raise OmniError("conflict", message, hint) from None
    if not found.names:
        return
    if found.history:
        hint = f"`git branch NAME COMMIT` keeps a commit. {hint}"
    message = f"Only the worktree {worktree.root} has {listed(found.names)}."
    inside = snapshots.sessions_within(service.database.glance, worktree.root)
    if found.changes and session_id in inside:
        message = f"The worktree {worktree.root} has unapplied changes: {listed(found.names)}"
        hint = f"`omni apply {session_id}` brings them home. {hint}"
    raise OmniError("conflict", message, hint)


async def remove_session(service: Service, session_id: str) -> None:
    def delete(transaction: Transaction) -> None:
        writer = transaction.open(session_id)
        writer.record.require_no_turn()
        approvals.withdraw_about(transaction, session_id)
        removal.remove(transaction.db, writer.record)
        snapshots.forget_if_unused(transaction.db, writer.record.family)
        del transaction.writers[session_id]
        transaction.events.append(SessionRemoved(session_id))

    async with service.indexer.paused():
        await service.transact(delete)
    service.snapshots.reclaim_soon()
    if runner := service.runners.pop(session_id, None):
        await runner.seat.vacate()
    await service.pool.close_spares()
    await purge(service, f"Session {session_id} is removed")
