from omni_daemon.operations import operation
from omni_daemon.operations.caller import Caller
from omni_daemon.running.service import Service
from omni_daemon.store import approvals, removal
from omni_daemon.store.writer import Transaction
from omni_protocol.events import SessionRemoved
from omni_protocol.requests.removal import Remove


@operation
async def remove(service: Service, caller: Caller, request: Remove) -> None:
    await remove_session(service, caller.find(service, request.session).session.id)


async def remove_session(service: Service, session_id: str) -> None:
    def delete(transaction: Transaction) -> None:
        writer = transaction.open(session_id)
        writer.record.require_no_turn()
        approvals.withdraw_about(transaction, session_id)
        removal.remove(transaction.db, writer.record)
        del transaction.writers[session_id]
        transaction.events.append(SessionRemoved(session_id))

    await service.transact(delete)
    if runner := service.runners.pop(session_id, None):
        await runner.seat.vacate()
    await service.pool.close_spares()
    await service.database.empty_log()
