from msgspec import Struct

from omni_protocol.requests import Request
from omni_protocol.requests.show import Count
from omni_protocol.views import InboxItem, LiveWork, Queued, Transcript


class Snapshot(Struct, kw_only=True):
    """The state of a session at the moment that a subscription begins."""

    transcript: Transcript
    thinking: str
    """The reasoning so far of the reply that is streaming."""
    text: str
    """The text so far of the reply that is streaming."""
    inbox: list[InboxItem]
    queue: list[Queued]
    draft: str
    draft_attachments: list[str] = []
    """The names of the files that go with the draft."""
    work: LiveWork = LiveWork()


class Subscribed(Struct):
    cursor: str
    resumed: bool
    """The events since the given cursor follow. If false, start again from the snapshot."""
    snapshot: Snapshot | None
    """This is None for a resumed subscription, and for a subscription to all sessions."""


class Subscribe(Request[Subscribed], kw_only=True):
    """Sends this connection an `event` notification for all that happens from now on."""

    method = "subscribe"
    effect = "reads"

    session: str | None = None
    all: bool = False
    """Subscribe to every session, including those that are created later."""
    cursor: str | None = None
    last: Count | None = 50
    """How many messages the snapshot holds. None means all."""


class Unsubscribe(Request[None], kw_only=True):
    """Ends the subscription to one session, or with none named, every subscription."""

    method = "unsubscribe"
    effect = "reads"

    session: str | None = None
