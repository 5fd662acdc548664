"""The events that a subscriber receives. A client must ignore types that it does not know."""

from typing import Literal

from msgspec import Struct

from omni_protocol.views import (
    InboxItem,
    LiveWork,
    Outcome,
    Queued,
    Session,
    ShownMessage,
    ShownNote,
)


class _Event(Struct):
    session: str


class SessionChanged(_Event, tag="session_changed"):
    state: Session


class SessionRemoved(_Event, tag="session_removed"):
    pass


class TurnStarted(_Event, tag="turn_started"):
    prompt: str | None
    """The id of the message that started the turn, or None if the engine started it."""
    turn: str | None = None
    """The turn's id."""


class Delta(_Event, tag="delta"):
    """More of the reply. The next assistant `message_added` holds all the deltas before it."""

    kind: Literal["text", "thinking"]
    text: str


class Activity(_Event, tag="activity"):
    """A line of progress, which is not stored."""

    text: str


class MessageAdded(_Event, tag="message_added"):
    """A message was stored. Its long parts are shortened, as with `Show.brief`."""

    message: ShownMessage


class NoteAdded(_Event, tag="note_added"):
    note: ShownNote


class TurnEnded(_Event, tag="turn_ended"):
    prompt: str | None
    outcome: Outcome
    turn: str | None = None
    next: str | None = None
    """If the turn is part of a replay that goes on, the id of the queued prompt that follows."""


class HistoryChanged(_Event, tag="history_changed"):
    """Something other than an addition happened to the transcript, so read it again."""

    summary: str


class QueueChanged(_Event, tag="queue_changed"):
    queue: list[Queued]


class DraftChanged(_Event, tag="draft_changed"):
    text: str
    by: str
    """The `Hello.terminal` of whoever changed it."""


class DraftAttachmentsChanged(_Event, tag="draft_attachments_changed"):
    names: list[str]


class InboxAdded(_Event, tag="inbox_added"):
    item: InboxItem


class InboxResolved(_Event, tag="inbox_resolved"):
    id: str
    resolution: Literal["allowed", "denied", "withdrawn"]


class WorkChanged(_Event, tag="work_changed"):
    """It holds all of the live work, and comes at most ten times a second."""

    work: LiveWork


class AsideDelta(_Event, tag="aside_delta"):
    """More of the answer to `Ask`. Only the asker receives it; the others get the finished note."""

    text: str


Event = (
    SessionChanged
    | SessionRemoved
    | TurnStarted
    | Delta
    | Activity
    | MessageAdded
    | NoteAdded
    | TurnEnded
    | HistoryChanged
    | QueueChanged
    | DraftChanged
    | DraftAttachmentsChanged
    | InboxAdded
    | InboxResolved
    | WorkChanged
    | AsideDelta
)


class Published(Struct):
    """The `params` of an `event` notification."""

    cursor: str | None
    """Give it to `Subscribe` to resume after this event. It is None for an event meant for one
    client.
    """
    event: Event
