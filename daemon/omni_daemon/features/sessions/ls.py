from omni_daemon.features.caller import Caller
from omni_daemon.features.registry import operation
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import sessions
from omni_protocol.requests.ls import GetSession, IsSession, Listing, ListSessions
from omni_protocol.views import Session


@operation
async def list_sessions(daemon: Daemon, caller: Caller, request: ListSessions) -> Listing:
    query = (request.archived, request.cwd, request.limit, request.offset)
    is_short = request.limit is not None and request.limit <= 200
    return Listing(*await daemon.database.read(lambda db: sessions.listing(db, *query), is_short))


@operation
async def get_session(daemon: Daemon, caller: Caller, request: GetSession) -> Session:
    return caller.find(daemon, request.session, "change" if request.strict else "read").session


@operation
async def is_session(daemon: Daemon, caller: Caller, request: IsSession) -> bool:
    return sessions.by_id_or_name(daemon.database.reader, request.word) is not None
