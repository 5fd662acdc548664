"""`omni log`: listing a session's revisions, and what each one changed."""

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session_to_read
from omni_daemon.features.registry import operation
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import chain, differences, revisions
from omni_daemon.store.database import Db
from omni_daemon.store.revisions import StoredRevision
from omni_protocol.differences import Difference
from omni_protocol.requests.log import Log, LoggedRevision


@operation
async def log(daemon: Daemon, caller: Caller, request: Log) -> list[LoggedRevision]:
    record = find_session_to_read(daemon, caller, request.session)

    def read(db: Db) -> list[LoggedRevision]:
        return [
            LoggedRevision(
                number=logged.number,
                kind=logged.kind,
                summary=logged.summary,
                actor=logged.actor,
                time=logged.time,
                message_count=chain.message_count(db, logged.head),
                current=logged.number == record.position,
                differences=_changed_by(db, logged, request.full) if request.patch else None,
            )
            for logged in revisions.newest_first(db, record.session.id)[: request.limit]
        ]

    return await daemon.database.read(read)


def _changed_by(db: Db, revision: StoredRevision, full: bool) -> list[Difference]:
    if revision.kind == "redact":  # It changes every revision alike.
        return []
    # The base of an undo or a redo is where it went, and not where it came from.
    before = revision.number - 1 if revision.kind in ("undo", "redo") else revision.base
    old = None if before is None else revisions.get(db, revision.session, max(before, 0)).head
    return differences.between(db, old, revision.head, full=full)
