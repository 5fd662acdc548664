from omni_protocol.requests import Request
from omni_protocol.views import Revision


class Log(Request[list[Revision]], kw_only=True):
    """Lists every revision of a session, newest first."""

    method = "log"
    effect = "reads"

    session: str | None = None
