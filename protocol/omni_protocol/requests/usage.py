from typing import Literal

from msgspec import Struct

from omni_protocol.requests import Request

Grouping = Literal["day", "engine", "model", "session", "directory"]


class UsageRow(Struct, kw_only=True):
    key: str | None
    """The day as YYYY-MM-DD, the engine, the model, the session's id or the directory.

    It is None if that is not known, as for the sessions that have been removed.
    """
    name: str | None = None
    title: str | None = None
    """Only the row of a session has a name and a title."""
    input_tokens: int = 0
    """This includes the tokens that were read from the cache, and those written to it."""
    cached_tokens: int = 0
    """The input tokens that were read from the cache."""
    cache_write_tokens: int = 0
    output_tokens: int = 0
    """This includes reasoning."""
    cost: float | None = None
    """In US dollars. It is None if the price of any of its requests is unknown."""
    known_cost: float = 0
    """The cost of the requests whose price is known."""
    unpriced_tokens: int = 0
    """The input and output tokens of the other requests."""


class UsageReport(Struct):
    rows: list[UsageRow]
    """Days are in order. Other rows have the dearest first."""
    total: UsageRow
    unpriced_models: list[str]
    """The models that have a request with an unknown price."""


class GetUsage(Request[UsageReport], kw_only=True):
    """Adds up the tokens and the cost of the requests to models, each of which counts once."""

    method = "usage.get"
    effect = "reads"

    by: Grouping = "day"
    since: float = 0
    """Leave out the requests before this Unix time."""
    session: str | None = None
    """Count only this session's own requests."""
    time_zone: str | None = None
    """Where days begin: a name such as Asia/Tokyo, or a rule of `TZ`. None is the machine's."""
