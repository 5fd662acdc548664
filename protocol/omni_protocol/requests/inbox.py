from msgspec import Struct

from omni_protocol.requests import Request
from omni_protocol.settings import Answer
from omni_protocol.views import InboxItem


class ListInbox(Request[list[InboxItem]]):
    """All that waits for a person, oldest first."""

    method = "inbox.list"
    effect = "reads"


class Decided(Struct):
    item: InboxItem
    session: str | None
    """The session that goes on."""


class Decide(Request[Decided]):
    """Approves, denies or answers. The first answer wins."""

    method = "inbox.decide"

    id: str
    answer: Answer
