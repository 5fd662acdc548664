"""`omni log`: listing a session's revisions."""

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session_to_read
from omni_daemon.features.registry import operation
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import chain, revisions
from omni_daemon.store.database import Db
from omni_protocol.requests.log import Log
from omni_protocol.views import Revision


@operation
async def log(daemon: Daemon, caller: Caller, request: Log) -> list[Revision]:
    record = find_session_to_read(daemon, caller, request.session)

    def read(db: Db) -> list[Revision]:
        return [
            Revision(
                number=logged.number,
                kind=logged.kind,
                summary=logged.summary,
                actor=logged.actor,
                time=logged.time,
                message_count=chain.message_count(db, logged.head),
                current=logged.number == record.position,
            )
            for logged in revisions.newest_first(db, record.session.id)
        ]

    return await daemon.database.read(read)
