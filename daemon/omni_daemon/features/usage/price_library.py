"""Reads prices from the data that genai-prices ships with. It uses no network.

This runs as a process of its own, because the library would add 25 MiB to the daemon. It reads a
list of `Listing`s, and prints the periods of each. One that has none has no known price.
"""

import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

import msgspec
from genai_prices import Usage, calc_price
from genai_prices.types import (
    ModelInfo,
    ModelPrice,
    StartDateConstraint,
    TieredPrices,
    TimeOfDateConstraint,
)

from omni_daemon.history.prices import Listing, Period, Tier

_FAST = {"speed": "fast"}
_EPOCH = date(1970, 1, 1)


def periods_of(listing: Listing) -> list[Period]:
    with suppress(LookupError, ValueError):
        return list(_periods(_find(listing), listing.is_fast))
    return []


def _find(listing: Listing) -> ModelInfo:
    if listing.url:
        return calc_price(Usage(), listing.model, provider_api_url=listing.url).model
    provider, slash, model = listing.model.partition("/")  # As pi and opencode name models.
    if slash:
        return calc_price(Usage(), model, provider_id=provider).model
    return calc_price(Usage(), listing.model).model


def _periods(model: ModelInfo, is_fast: bool) -> Iterator[Period]:
    variants = [each for each in model.price_variants or () if is_fast and each.when == _FAST]
    if is_fast and not variants:
        return
    conditional = model.prices if isinstance(model.prices, list) else []
    limits = [each.constraint for each in conditional] + [each.constraint for each in variants]
    days = {each.start_date for each in limits if isinstance(each, StartDateConstraint)}
    windows = [each for each in limits if isinstance(each, TimeOfDateConstraint)]
    changes = {_second(edge) for each in windows for edge in (each.start_time, each.end_time)}
    starts = sorted({0, *changes})
    for day in sorted({_EPOCH, *days}):
        midnight = datetime.combine(day, time(), UTC)
        for start, end in zip(starts, [*starts[1:], 86400], strict=True):
            moment = midnight + timedelta(seconds=start)
            prices = model.get_prices(moment, _FAST if is_fast else None)
            tiered = (each for each in vars(prices).values() if isinstance(each, TieredPrices))
            sizes = sorted({-1, *(tier.start for each in tiered for tier in each.tiers)})
            tiers = [_tier(prices, above) for above in sizes]
            yield Period(since=midnight.timestamp(), hours=(start, end - start), tiers=tiers)


def _second(moment: time) -> int:
    return int(datetime.combine(_EPOCH, moment, moment.tzinfo or UTC).timestamp()) % 86400


def _tier(prices: ModelPrice, above: int) -> Tier:
    """Has the library price a few requests, so that its own rules decide what a token costs."""
    size = max(above, 0) + 1

    def total(**tokens: int) -> float:
        return float(prices.calc_price(Usage(**tokens))["total_price"])

    def for_each(**tokens: int) -> float:
        return (total(input_tokens=size, **tokens) - total()) / size

    return Tier(
        above=above,
        request=total(),
        uncached=for_each(),
        cached=for_each(cache_read_tokens=size),
        cache_write=for_each(cache_write_tokens=size),
        hour_write=for_each(cache_write_tokens=size, cache_write_1h_tokens=size),
        output=for_each(output_tokens=size) - for_each(),
    )


if __name__ == "__main__":
    listings = msgspec.json.decode(sys.stdin.buffer.read(), type=list[Listing])
    sys.stdout.buffer.write(msgspec.json.encode([periods_of(each) for each in listings]))
