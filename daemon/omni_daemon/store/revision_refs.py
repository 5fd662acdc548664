"""Finding a session as it was at one revision, which people name as `SESSION@REV`."""

import re

from msgspec.structs import replace

from omni_daemon.store import chain, revisions, sessions
from omni_daemon.store.database import Db
from omni_daemon.store.sessions import StoredSession

_AT_REVISION = re.compile(r"(.*)@([0-9]{1,18})", re.DOTALL)


def split(db: Db, reference: str) -> tuple[str, int | None]:
    """Returns the session's part, which is "." if there is none, and the revision."""
    match = _AT_REVISION.fullmatch(reference)
    if not match or sessions.by_id_or_name(db, reference):  # A session's name may hold an @.
        return reference, None
    return match[1] or ".", int(match[2])


def as_of(db: Db, record: StoredSession, revision: int | None) -> StoredSession:
    """Returns a copy with the history of that revision. It is for reading, and is never saved."""
    if revision is None:
        return record
    head = revisions.get(db, record.session.id, revision).head
    session = replace(
        record.session,
        message_count=chain.message_count(db, head),
        last_line=chain.last_preview(db, head),
    )
    return replace(record, session=session, head=head, position=revision)
