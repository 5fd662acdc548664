"""Finding a session as it was at one revision, which people name as `SESSION@REV`."""

import re

from msgspec.structs import replace

from omni_daemon.store import chain, revisions, sessions
from omni_daemon.store.database import Db
from omni_daemon.store.sessions import StoredSession
from omni_protocol.errors import OmniError

_NUMBER = re.compile(r"[0-9]{1,18}")


def split(db: Db, reference: str) -> tuple[str, int | None]:
    """Returns the session's part, which is "." if there is none, and the revision."""
    session, at, revision = reference.rpartition("@")
    if not at or sessions.by_id_or_name(db, reference):  # A session's name may hold an @.
        return reference, None
    if not _NUMBER.fullmatch(revision):
        message = f"{reference[:100]} is neither a session nor a revision of one."
        raise OmniError("not_found", message, "After the @ comes a number from `omni log`.")
    return session or ".", int(revision)


def names_one(db: Db, word: str) -> bool:
    """Whether a word is a session's full id or name, with or without a revision."""
    session, _, revision = word.rpartition("@")
    if session and _NUMBER.fullmatch(revision) and sessions.by_id_or_name(db, session):
        return True
    return sessions.by_id_or_name(db, word) is not None


def written(session_id: str, revision: int | None) -> str:
    return session_id if revision is None else f"{session_id}@{revision}"


def as_of(db: Db, record: StoredSession, revision: int | None) -> StoredSession:
    """Returns a copy with the history of that revision. It is for reading, and is never saved."""
    if revision is None:
        return record
    head = revisions.get(db, record.session.id, revision).head
    session = replace(
        record.session,
        message_count=chain.message_count(db, head),
        last_line=chain.last_preview(db, head),
        context_tokens=record.session.context_tokens if head == record.head else None,
    )
    return replace(record, session=session, head=head, position=revision)
