"""`omni ls`: listing sessions, and looking one up."""

from itertools import islice

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session, find_session_to_read
from omni_daemon.features.registry import operation
from omni_daemon.features.usage.pricing import costs_of
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import revision_refs, sessions, stretches
from omni_daemon.store.database import Db
from omni_protocol.requests.ls import (
    Cleared,
    GetCosts,
    GetSession,
    IsSession,
    ListCleared,
    Listing,
    ListSessions,
)
from omni_protocol.views import Session

_SHORT_LISTING = 200


@operation
async def ls(daemon: Daemon, caller: Caller, request: ListSessions) -> Listing:
    def read(db: Db) -> Listing:
        page, more = sessions.listing(
            db,
            archived=request.archived,
            cwd=request.cwd,
            limit=request.limit,
            offset=request.offset,
        )
        return Listing(sessions=page, more=more)

    is_short = request.limit is not None and request.limit <= _SHORT_LISTING
    return await daemon.database.read(read, is_short=is_short)


@operation
async def get_costs(daemon: Daemon, caller: Caller, request: GetCosts) -> dict[str, float]:
    return await costs_of(daemon.database, daemon.config.last_good(), request.sessions)


@operation
async def list_cleared(daemon: Daemon, caller: Caller, request: ListCleared) -> list[Cleared]:
    return await daemon.database.read(lambda db: [*islice(stretches.cleared(db), request.limit)])


@operation
async def get_session(daemon: Daemon, caller: Caller, request: GetSession) -> Session:
    find = find_session if request.strict else find_session_to_read
    return find(daemon, caller, request.session).session


@operation
async def is_session(daemon: Daemon, caller: Caller, request: IsSession) -> bool:
    return revision_refs.names_one(daemon.database.reader, request.word)
