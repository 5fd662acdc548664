from typing import Annotated

from msgspec import Meta

from omni_protocol.requests import Request
from omni_protocol.views import Transcript

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class Show(Request[Transcript], kw_only=True):
    """Returns the last messages of a session's transcript, or one message."""

    method = "session.show"
    effect = "reads"

    session: str | None = None
    message: str | None = None
    """An index, a negative index, `last-user` or a message id."""
    last: Count | None = 50
    """How many messages to return. None means all."""
    before: Count | None = None
    """End before this index."""
    brief: bool = False
    """Shorten tool results and leave out the data of attachments."""
