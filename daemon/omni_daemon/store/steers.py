"""Steers: queued messages that join the running turn. Until then they are like any other."""

import time

from msgspec.structs import replace

from omni_daemon.store import chain, queues, turns
from omni_daemon.store.database import Db
from omni_daemon.store.queues import QueuedMessage
from omni_daemon.store.writer import Writer
from omni_protocol.events import QueueChanged
from omni_protocol.messages import Message


def mark(writer: Writer, message_id: str) -> None:
    """Makes a steer of a message that has just been queued."""
    for waiting in queues.of_session(writer.db, writer.id):
        if waiting.message.id == message_id:
            queues.update(writer.db, replace(waiting, steer=True))
    # Clients should never see it as an ordinary queued message.
    writer.events[:] = [each for each in writer.events if not isinstance(each, QueueChanged)]
    writer.queue_changed()


def pending(db: Db, session_id: str) -> list[QueuedMessage]:
    return [each for each in queues.of_session(db, session_id) if each.steer and not each.held]


def take(writer: Writer, message: Message) -> None:
    """Moves a steer from the queue to the history."""
    writer.append(replace(message, time=time.time()))
    for waiting in queues.of_session(writer.db, writer.id):
        if waiting.message.id == message.id:
            queues.dequeue(writer.db, waiting)
    writer.queue_changed()


def go_on(writer: Writer, partial: Message | None) -> tuple[Message, chain.Head]:
    """Prepares a running turn to go on after its engine was stopped for a steer or a new mode.

    Returns the prompt to send now, and the context key of what comes before it.
    """
    db = writer.db
    turns.keep_partial(writer, partial)
    for waiting in pending(db, writer.id):
        take(writer, waiting.message)
    if turns.refused_request(db, writer.record.head)[1] is None:
        writer.append(turns.continuation())
    history, prompt = turns.refused_request(db, writer.record.head)
    assert prompt, "the history ends in a prompt"
    return prompt, history
