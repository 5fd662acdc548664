from msgspec import Struct

from omni_protocol.requests import Request
from omni_protocol.views import TurnSize


class ContextSizes(Struct, kw_only=True):
    turns: list[TurnSize]
    """They add up to the `tokens` of `GetContext`."""
    window: int


class MeasureContext(Request[ContextSizes], kw_only=True):
    """Returns the size of each turn in what the model will get, by prompt, reply and tools."""

    method = "session.context_sizes"
    effect = "reads"

    session: str | None = None
    """It may end in `@REV`."""
