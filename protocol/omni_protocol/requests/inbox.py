from typing import Literal

from msgspec import Struct

from omni_protocol.requests import Request
from omni_protocol.settings import Answer
from omni_protocol.views import InboxItem


class ListInbox(Request[list[InboxItem]], kw_only=True):
    """Lists all that waits for a person: running turns' requests, then approvals, oldest first."""

    method = "inbox.list"
    effect = "reads"


class Approval(Struct, kw_only=True):
    """A request from an agent, or over HTTP, that needed a person's consent."""

    id: str
    status: Literal["pending", "approved", "denied"]
    session: str | None
    """The session in which the request ran, once it is approved."""
    reason: str | None
    """Why it was denied."""
    item: InboxItem | None
    """The request's row in the inbox, while it is pending."""


class GetApproval(Request[Approval], kw_only=True):
    """Returns the status of the request that a `needs_approval` problem names."""

    method = "inbox.approval"
    effect = "reads"

    id: str


class Decided(Struct):
    item: InboxItem
    session: str | None
    """The session that continues or starts because of the answer."""
    notices: list[str] = []


class Decide(Request[Decided], kw_only=True):
    """Approves, denies or answers an item of the inbox. The first answer wins.

    A request that is approved runs in the environment of this connection.
    """

    method = "inbox.decide"
    slow = True

    id: str
    answer: Answer
