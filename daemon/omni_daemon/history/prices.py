"""A model's prices, which may depend on the date, the time of day and the size of the request."""

from collections.abc import Sequence

from msgspec import Struct

_DAY = 86400


class Listing(Struct, frozen=True):
    """What a price is looked up by."""

    model: str
    is_fast: bool = False
    url: str | None = None
    """A chat server's address. Another server may have a model of the same name for nothing."""


class Tier(Struct, frozen=True, kw_only=True):
    """US dollars for one request and for each of its tokens, if its input is `above` this size."""

    above: int
    request: float
    uncached: float
    cached: float
    cache_write: float
    hour_write: float
    output: float


class Period(Struct, frozen=True, kw_only=True):
    since: float = 0
    hours: tuple[int, int] = (0, _DAY)
    """The second of the day, in UTC, at which it begins, and for how many seconds it lasts."""
    tiers: list[Tier]


def tier_for(periods: Sequence[Period], moment: float, input_tokens: int) -> Tier | None:
    """The last period and the last tier that apply are those that count."""
    for period in reversed(periods):
        start, length = period.hours
        if moment >= period.since and (moment - start) % _DAY < length:
            return next(tier for tier in reversed(period.tiers) if input_tokens > tier.above)
    return None
