"""The messages that wait for a session's next turn."""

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
    """It does not start a turn until a user releases it."""
    message: Message


def enqueue(db: Db, session_id: str, actor: str, message: Message, *, held: bool) -> None:
    row = (session_id, actor, held, _MESSAGE.encode(message))
    db.execute("INSERT INTO queue VALUES (NULL, ?, ?, ?, ?)", row)


def of_session(db: Db, session_id: str) -> list[QueuedMessage]:
    """Returns the queue in the order in which it will be sent."""
    query = "SELECT position, actor, held, message FROM queue WHERE session = ? ORDER BY position"
    rows: Iterable[Any] = db.execute(query, (session_id,))
    return [
        QueuedMessage(position=at, actor=actor, held=bool(held), message=_MESSAGE.decode(body))
        for at, actor, held, body in rows
    ]


def shown(db: Db, session_id: str) -> list[Queued]:
    return [
        Queued(each.message.id, each.message.own_text, each.held)
        for each in of_session(db, session_id)
    ]


def dequeue(db: Db, queued: QueuedMessage) -> None:
    db.execute("DELETE FROM queue WHERE position = ?", (queued.position,))


def update(db: Db, queued: QueuedMessage) -> None:
    query = "UPDATE queue SET message = ?, held = ? WHERE position = ?"
    db.execute(query, (_MESSAGE.encode(queued.message), queued.held, queued.position))


def set_held(db: Db, session_id: str, held: bool) -> None:
    db.execute("UPDATE queue SET held = ? WHERE session = ?", (held, session_id))
