"""The other versions of a session's messages, which its relatives have."""

from collections import defaultdict

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session_to_read
from omni_daemon.features.registry import operation
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import chain, divergence, sessions
from omni_daemon.store.database import Db
from omni_daemon.store.sessions import StoredSession
from omni_protocol.messages import first_line
from omni_protocol.requests.versions import ListVersions, Version, Versions


@operation
async def list_versions(daemon: Daemon, caller: Caller, request: ListVersions) -> list[Versions]:
    record = find_session_to_read(daemon, caller, request.session)
    return await daemon.database.read(lambda db: _places(db, record))


def _places(db: Db, own: StoredSession) -> list[Versions]:
    relatives = [each for each in sessions.in_family(db, own.family) if not each.archived]
    holders: defaultdict[int, dict[int, StoredSession]] = defaultdict(dict)
    for other in sorted(relatives, key=lambda each: -each.session.updated):
        if other.session.id == own.session.id:
            continue
        if parted := divergence.first_difference(db, own.head, other.head):
            for node, holder in zip(parted, (own, other), strict=True):
                holders[node.count - 1].setdefault(node.entry, holder)
    return [_versions(db, index, holders[index]) for index in sorted(holders)]


def _versions(db: Db, index: int, holders: dict[int, StoredSession]) -> Versions:
    """`holders` has a session for the key of each entry, and the session's own comes first."""
    found: dict[str, tuple[float, Version]] = {}
    for key, holder in holders.items():
        message, session = chain.get_message(db, key), holder.session
        version = Version(
            message=message.id,
            session=session.id,
            engine=session.engine,
            preview=first_line(message.text, 200),
        )
        found.setdefault(message.id, (message.time, version))
    own = next(iter(found))
    order = sorted(found, key=lambda message_id: (found[message_id][0], message_id))
    return Versions(
        index=index, message=own, versions=[found[each][1] for each in order], own=order.index(own)
    )
