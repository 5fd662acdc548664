"""Keys of requests that sent a message, so that a repeat does not send it twice."""

from omni_daemon.store.database import Db


def add(db: Db, key: str, session_id: str, message_id: str) -> None:
    db.execute("INSERT INTO receipts VALUES (?, ?, ?)", (key, session_id, message_id))


def find(db: Db, key: str) -> tuple[str, str] | None:
    """The ids of the session and the message."""
    row = db.execute("SELECT session, message_id FROM receipts WHERE key = ?", (key,)).get
    return (row[0], row[1]) if row else None
