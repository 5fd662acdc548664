"""The idempotency keys of requests that were carried out, so that a repeat does nothing."""

from omni_daemon.store.database import Db


def add(db: Db, key: str, session_id: str, message_id: str) -> None:
    db.execute("INSERT INTO receipts VALUES (?, ?, ?)", (key, session_id, message_id))


def find(db: Db, key: str) -> tuple[str, str] | None:
    """Returns the ids of the session and of the message that the request made."""
    row = db.execute("SELECT session, message_id FROM receipts WHERE key = ?", (key,)).get
    return (row[0], row[1]) if row else None
