from omni_protocol.requests import Request
from omni_protocol.requests.send import Accepted, Seconds
from omni_protocol.settings import Settings


class Retry(Request[Accepted], kw_only=True):
    """Resumes a stopped or failed turn, and then releases the held queue."""

    method = "retry"
    effect = "starts a turn"

    session: str | None = None
    settings: Settings = Settings()
    follow: bool = False
    timeout: Seconds | None = None
