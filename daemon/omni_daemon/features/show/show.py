"""`omni show`: reading a session's transcript, or one message of it."""

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session_to_read
from omni_daemon.features.registry import operation
from omni_daemon.history.tokens import NEUTRAL
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.sizes import scale_of
from omni_daemon.store import message_refs, transcripts
from omni_daemon.store.database import Db
from omni_daemon.store.sessions import StoredSession
from omni_protocol.requests.show import Show
from omni_protocol.views import Transcript


async def read_page(
    daemon: Daemon, record: StoredSession, last: int | None, before: int | None, *, brief: bool
) -> Transcript:
    config = daemon.config.last_good()

    def read(db: Db) -> Transcript:
        scale = NEUTRAL if brief else scale_of(db, config, record)
        return transcripts.page(db, record, last, before, brief, scale)

    return await daemon.database.read(read, is_short=brief and last is not None and last <= 100)


@operation
async def show(daemon: Daemon, caller: Caller, request: Show) -> Transcript:
    record = find_session_to_read(daemon, caller, request.session)
    if request.message is None:
        return await read_page(daemon, record, request.last, request.before, brief=request.brief)
    db = daemon.database.reader
    node = message_refs.locate(db, record.session.id, record.head, request.message)
    scale = scale_of(db, daemon.config.last_good(), record)
    return transcripts.one_message(db, record, node, request.brief, scale)
