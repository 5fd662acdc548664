from typing import Literal

from msgspec import Struct

from omni_protocol.requests import Request
from omni_protocol.settings import Answer
from omni_protocol.views import InboxItem


class ListInbox(Request[list[InboxItem]], kw_only=True):
    """All that waits for a person: what holds up a turn, then the approvals, oldest first."""

    method = "inbox.list"
    effect = "reads"


class Approval(Struct, kw_only=True):
    """A request of an agent, or over HTTP, that needed a person's consent."""

    id: str
    status: Literal["pending", "approved", "denied"]
    session: str | None
    """Where it ran, once approved."""
    reason: str | None
    """Why it was denied."""
    item: InboxItem | None
    """While it is pending."""


class GetApproval(Request[Approval], kw_only=True):
    """What became of the request that a `needs_approval` problem names."""

    method = "inbox.approval"
    effect = "reads"

    id: str


class Decided(Struct):
    item: InboxItem
    session: str | None
    """The session that goes on."""
    notices: list[str] = []


class Decide(Request[Decided], kw_only=True):
    """Approves, denies or answers. The first answer wins.

    A request that is approved runs in the environment of this connection.
    """

    method = "inbox.decide"
    slow = True

    id: str
    answer: Answer
