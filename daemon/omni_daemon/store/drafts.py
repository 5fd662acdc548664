"""The text that a user has typed for a session and not sent yet."""

from omni_daemon.store.database import Db


def get(db: Db, session_id: str) -> str:
    return db.execute("SELECT text FROM drafts WHERE session = ?", (session_id,)).get or ""


def save(db: Db, session_id: str, text: str) -> None:
    db.execute("INSERT OR REPLACE INTO drafts VALUES (?, ?)", (session_id, text))
