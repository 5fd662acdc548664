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
    is_replayed: bool
    """It belongs to the session's replay, and goes before all others."""
    message: Message
    steer: bool = False
    """It goes to a running turn, and otherwise before the other queued messages."""


def enqueue(
    db: Db, session_id: str, actor: str, message: Message, *, held: bool, is_replayed: bool = False
) -> int:
    """Returns the message's position."""
    row = (session_id, actor, held, _MESSAGE.encode(message), is_replayed)
    query = "INSERT INTO queue (session, actor, held, message, replayed) VALUES (?, ?, ?, ?, ?)"
    db.execute(query, row)
    return db.last_insert_rowid()


def of_session(db: Db, session_id: str) -> list[QueuedMessage]:
    """Returns the queue in the order in which it will be sent."""
    query = """SELECT position, actor, held, replayed, steer, message FROM queue
               WHERE session = ? ORDER BY replayed DESC, steer DESC, position"""
    rows: Iterable[Any] = db.execute(query, (session_id,))
    return [
        QueuedMessage(
            position=at,
            actor=actor,
            held=bool(held),
            is_replayed=bool(replayed),
            message=_MESSAGE.decode(body),
            steer=bool(steer),
        )
        for at, actor, held, replayed, steer, body in rows
    ]


def shown(db: Db, session_id: str) -> list[Queued]:
    return [
        Queued(each.message.id, each.message.own_text, each.held, each.steer and not each.held)
        for each in of_session(db, session_id)
    ]


def dequeue(db: Db, queued: QueuedMessage) -> None:
    db.execute("DELETE FROM queue WHERE position = ?", (queued.position,))


def update(db: Db, queued: QueuedMessage) -> None:
    query = "UPDATE queue SET message = ?, held = ?, steer = ? WHERE position = ?"
    db.execute(query, (_MESSAGE.encode(queued.message), queued.held, queued.steer, queued.position))


def set_held(db: Db, session_id: str, held: bool) -> None:
    db.execute("UPDATE queue SET held = ? WHERE session = ?", (held, session_id))
