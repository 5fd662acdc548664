from typing import Annotated

from msgspec import Meta, Struct

from omni_protocol.requests import Request
from omni_protocol.views import InboxItem, Queued, Transcript

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class Show(Request[Transcript]):
    """The transcript's last messages, or one message."""

    method = "session.show"
    effect = "reads"

    session: str | None = None
    message: str | None = None
    """An index, a negative index, `last-user` or a message id."""
    last: Count | None = 50
    """None for all."""
    before: Count | None = None
    """End before this index."""
    brief: bool = False
    """Shorten tool results and leave out the data of attachments."""


class GetContext(Request[Transcript]):
    """What the model will get. The notes say what is left out, and why."""

    method = "session.context"
    effect = "reads"

    session: str | None = None
    brief: bool = False


class Snapshot(Struct):
    transcript: Transcript
    thinking: str
    """Of the reply that is streaming, as is `text`."""
    text: str
    inbox: list[InboxItem]
    queue: list[Queued]
    draft: str


class Subscribed(Struct):
    cursor: str
    resumed: bool
    """The events since the given cursor follow. If false, start again from the snapshot."""
    snapshot: Snapshot | None
    """None when resumed, and for a subscription to all sessions."""


class Subscribe(Request[Subscribed]):
    """Sends this connection an `event` notification for all that happens from now on."""

    method = "subscribe"
    effect = "reads"

    session: str | None = None
    all: bool = False
    """Every session, future ones too."""
    cursor: str | None = None
    last: Count | None = 50
    """How many messages the snapshot holds. None for all."""


class Unsubscribe(Request[None]):
    """Ends the subscription to one session, or with none named, every subscription."""

    method = "unsubscribe"
    effect = "reads"

    session: str | None = None
