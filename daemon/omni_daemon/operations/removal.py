from omni_daemon.operations import operation
from omni_daemon.operations.caller import Caller
from omni_daemon.operations.restoring import git_env
from omni_daemon.operations.worktrees import only_its_own
from omni_daemon.running.purging import purge
from omni_daemon.running.service import Service
from omni_daemon.store import approvals, removal, snapshots
from omni_daemon.store.writer import Transaction
from omni_daemon.workspace.worktrees import Worktree
from omni_protocol.errors import OmniError
from omni_protocol.events import SessionRemoved
from omni_protocol.requests.removal import Remove
from omni_protocol.views import listed


@operation
async def remove(service: Service, caller: Caller, request: Remove) -> list[str]:
    record = caller.find(service, request.session)
    record.require_no_turn()
    worktrees = only_its_own(service, record.session.id, record.session.cwd)
    if request.worktree == "if applied":
        for worktree in worktrees:
            await _require_applied(service, caller, record.session.id, worktree)
    await remove_session(service, record.session.id)
    if request.worktree == "keep":
        return [worktree.root for worktree in worktrees]
    for worktree in worktrees:
        await service.snapshots.workspaces.remove_worktree(worktree)
    return []


async def _require_applied(
    service: Service, caller: Caller, session_id: str, worktree: Worktree
) -> None:
    hint = "`--force` deletes it all the same, and `--keep-worktree` leaves it where it is."
    try:
        env = git_env(service, caller, session_id)
        unapplied = await service.snapshots.workspaces.unapplied(worktree, env)
    except OmniError as error:
        message = f"The worktree {worktree.root} may hold unapplied work. {error.problem.message}"
        raise OmniError("conflict", message, hint) from None
    if unapplied:
        message = f"The worktree {worktree.root} has unapplied changes: {listed(unapplied)}"
        raise OmniError("conflict", message, f"`omni apply {session_id}` brings them home. {hint}")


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
