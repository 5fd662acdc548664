from omni_protocol.requests import Request
from omni_protocol.views import Session


class Archive(Request[Session], kw_only=True):
    """Hides a session from the list until something is sent to it."""

    method = "session.archive"

    session: str | None = None
