from omni_protocol.requests import Request
from omni_protocol.views import ShownContext


class GetContext(Request[ShownContext], kw_only=True):
    """Returns what the model will get in the next turn. The notes say what is left out, and why."""

    method = "session.context"
    effect = "reads"

    session: str | None = None
    """It may end in `@REV`."""
    brief: bool = False
