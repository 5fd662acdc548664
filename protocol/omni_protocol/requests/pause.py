from omni_protocol.requests import Request
from omni_protocol.views import Session


class Pause(Request[Session], kw_only=True):
    """Lets a running turn finish, and queues whatever is sent afterwards."""

    method = "session.pause"

    session: str | None = None


class Unpause(Request[Session], kw_only=True):
    """Releases a paused session and its queue."""

    method = "session.unpause"

    session: str | None = None
