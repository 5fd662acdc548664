"""The revisions table: a log, which only grows, of where each session's head has been."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from omni_daemon.store.chain import Head
from omni_daemon.store.database import Db
from omni_protocol.errors import OmniError
from omni_protocol.kinds import RevisionKind


class StoredRevision(Struct, kw_only=True):
    session: str
    number: int
    kind: RevisionKind
    summary: str
    actor: str
    time: float
    head: Head
    """The session's history as this revision left it."""
    base: int | None
    """The revision that undo goes back to."""
    prompt: str | None
    """The id of the message that started a turn."""


def _from_row(row: Sequence[Any]) -> StoredRevision:
    return StoredRevision(**dict(zip(StoredRevision.__struct_fields__, row, strict=True)))


def add(db: Db, revision: StoredRevision) -> None:
    db.execute("INSERT INTO revisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", astuple(revision))


def set_head(db: Db, session_id: str, number: int, head: Head) -> None:
    """Moves a revision's head, as a turn does for each message that arrives."""
    query = "UPDATE revisions SET head = ? WHERE session = ? AND number = ?"
    db.execute(query, (head, session_id, number))


def set_summary(db: Db, session_id: str, prompt_id: str, summary: str) -> None:
    """Renames the turns that this prompt started."""
    query = "UPDATE revisions SET summary = ? WHERE session = ? AND prompt = ?"
    db.execute(query, (summary, session_id, prompt_id))


def get(db: Db, session_id: str, number: int) -> StoredRevision:
    query = "SELECT * FROM revisions WHERE session = ? AND number = ?"
    if 0 <= number < 2**63 and (row := db.execute(query, (session_id, number)).get):
        return _from_row(row)
    message = f"Session {session_id} has no revision {number}."
    raise OmniError("not_found", message, f"`omni log {session_id}` lists them.")


def newest_first(db: Db, session_id: str) -> list[StoredRevision]:
    query = "SELECT * FROM revisions WHERE session = ? ORDER BY number DESC"
    return [_from_row(row) for row in db.execute(query, (session_id,))]
