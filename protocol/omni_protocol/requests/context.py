from omni_protocol.requests import Request
from omni_protocol.views import Transcript


class GetContext(Request[Transcript], kw_only=True):
    """What the model will get. The notes say what is left out, and why."""

    method = "session.context"
    effect = "reads"

    session: str | None = None
    brief: bool = False
