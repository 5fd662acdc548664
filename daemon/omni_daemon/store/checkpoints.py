"""The reply that is streaming, saved now and then so that a crash does not lose all of it."""

from omni_daemon.store.codec import Codec
from omni_daemon.store.database import Db
from omni_protocol.messages import Message

_MESSAGE = Codec[Message](Message)


def get(db: Db, session_id: str) -> Message | None:
    body = db.execute("SELECT message FROM checkpoints WHERE session = ?", (session_id,)).get
    return _MESSAGE.decode(body) if body else None


def save(db: Db, session_id: str, reply: Message | None) -> None:
    """Saving None clears the checkpoint."""
    if reply:
        row = (session_id, _MESSAGE.encode(reply))
        db.execute("INSERT OR REPLACE INTO checkpoints VALUES (?, ?)", row)
    else:
        clear(db, session_id)


def clear(db: Db, session_id: str) -> None:
    db.execute("DELETE FROM checkpoints WHERE session = ?", (session_id,))
