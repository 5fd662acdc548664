"""What is not in a chain yet: queued messages, drafts and the reply that is streaming."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from omni_daemon.store.codec import Codec
from omni_daemon.store.database import Db
from omni_protocol.messages import Message
from omni_protocol.views import Queued

_MESSAGE = Codec[Message](Message)


class QueuedMessage(Struct):
    position: int
    actor: str
    held: bool
    message: Message


def enqueue(db: Db, session_id: str, actor: str, message: Message, held: bool) -> None:
    row = (session_id, actor, held, _MESSAGE.encode(message))
    db.execute("INSERT INTO queue VALUES (NULL, ?, ?, ?, ?)", row)


def of_session(db: Db, session_id: str) -> list[QueuedMessage]:
    query = "SELECT position, actor, held, message FROM queue WHERE session = ? ORDER BY position"
    rows: Iterable[Any] = db.execute(query, (session_id,))
    return [
        QueuedMessage(at, actor, bool(held), _MESSAGE.decode(body))
        for at, actor, held, body in rows
    ]


def shown(db: Db, session_id: str) -> list[Queued]:
    return [Queued(w.message.id, w.message.own_text, w.held) for w in of_session(db, session_id)]


def dequeue(db: Db, waiting: QueuedMessage) -> None:
    db.execute("DELETE FROM queue WHERE position = ?", (waiting.position,))


def update(db: Db, waiting: QueuedMessage) -> None:
    query = "UPDATE queue SET message = ?, held = ? WHERE position = ?"
    db.execute(query, (_MESSAGE.encode(waiting.message), waiting.held, waiting.position))


def set_held(db: Db, session_id: str, held: bool) -> None:
    db.execute("UPDATE queue SET held = ? WHERE session = ?", (held, session_id))
