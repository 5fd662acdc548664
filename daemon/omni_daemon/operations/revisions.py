from omni_daemon.operations import operation
from omni_daemon.operations.caller import Caller
from omni_daemon.running.service import Service
from omni_daemon.store import chain, revisions, stepping
from omni_daemon.store.database import Db
from omni_daemon.store.writer import Writer
from omni_protocol.requests.revisions import Log, Redo, Stepped, Undo
from omni_protocol.views import Revision


@operation
async def undo(service: Service, caller: Caller, request: Undo) -> Stepped:
    def step(writer: Writer) -> Stepped:
        if request.to is None:
            return Stepped(writer.session, stepping.undo(writer, caller.client))
        return Stepped(writer.session, stepping.restore(writer, request.to, caller.client))

    return await service.update(caller.find(service, request.session).session.id, step)


@operation
async def redo(service: Service, caller: Caller, request: Redo) -> Stepped:
    def step(writer: Writer) -> Stepped:
        return Stepped(writer.session, stepping.redo(writer, caller.client))

    return await service.update(caller.find(service, request.session).session.id, step)


@operation
async def log(service: Service, caller: Caller, request: Log) -> list[Revision]:
    record = caller.find(service, request.session, "read")

    def read(db: Db) -> list[Revision]:
        return [
            Revision(
                *(logged.number, logged.kind, logged.summary, logged.actor, logged.time),
                message_count=chain.message_count(db, logged.head),
                current=logged.number == record.position,
            )
            for logged in revisions.newest_first(db, record.session.id)
        ]

    return await service.database.read(read)
