import trio

from omni_daemon.exchange import lending
from omni_daemon.operations import operation
from omni_daemon.operations.caller import Caller
from omni_daemon.operations.trust import require_trust
from omni_daemon.running.service import Service
from omni_protocol.requests.opening import Lend, Lent, Returned, TakeBack


@operation
async def lend(service: Service, caller: Caller, request: Lend) -> Lent:
    session_id = caller.find(service, request.session).session.id
    env = caller.required_env(service, session_id)
    require_trust(service, caller, service.record(session_id).session, env)
    left = trio.Event()
    caller.on_leaving.callback(left.set)
    lent = await lending.lend(service, session_id, env)

    async def watch() -> None:
        await left.wait()
        await lending.take_back_when_left(service, session_id, lent.file, env)

    service.nursery.start_soon(watch)
    await service.runner(session_id).seat.vacate()
    await service.pool.close_spares()
    await service.update(session_id, caller.make_current)
    return lent


@operation
async def take_back(service: Service, caller: Caller, request: TakeBack) -> Returned:
    session_id = caller.find(service, request.session).session.id
    return await lending.take_back(service, session_id, request.file, caller.client, caller.env)
