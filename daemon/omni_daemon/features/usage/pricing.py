"""Putting a price on the requests for which the engine gave none."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec

import msgspec

from omni_daemon.engines import registry
from omni_daemon.history.charges import Rate, key_of
from omni_daemon.history.prices import Listing, Period, tier_for
from omni_daemon.store import charges, prices
from omni_daemon.store.charges import SLOT_SECONDS, Sum
from omni_daemon.store.database import Database
from omni_daemon.system.config import Config
from omni_daemon.system.errors import contained
from omni_daemon.system.processes import run_child
from omni_protocol.errors import OmniError

_REINSTALL = "Install omni again."


class PriceList:
    def __init__(self, database: Database, config: Config) -> None:
        self._database, self._config, self._release = database, config, _release()
        self._periods = prices.of_release(database.reader, self._release)
        self._keys: dict[tuple[str, str, str], str] = {}

    @property
    def tiers(self) -> list[int]:
        periods = (period for each in self._periods.values() for period in each)
        return sorted({tier.above for period in periods for tier in period.tiers[1:]})

    async def look_up(self, unpriced: Iterable[tuple[str, str, Rate]]) -> None:
        """The library is loaded only for a model that its present release was never asked about."""
        new: dict[str, Listing] = {}
        for used in set(unpriced):
            if listing := self._listing(*used):
                key = self._keys[used] = key_of(listing)  # An address may hold a password.
                if key not in self._periods:
                    new[key] = listing
        if new:
            found = dict(zip(new, await _ask_library([*new.values()]), strict=True))
            self._periods |= found
            with suppress(OmniError):  # A report needs no room on the disk.
                await self._database.write(lambda db: prices.save(db, self._release, found))

    def _listing(self, engine: str, model: str, rate: str) -> Listing | None:
        table = self._config.engines.get(engine)
        url = table.base_url if table and table.kind == "chat" else None
        is_vendors = registry.kind_of(self._config, engine) in registry.VENDORS
        if model and rate != "unknown" and (url or is_vendors):
            return Listing(model, rate == "fast", url)
        return None

    def cost_of(self, used: Sum) -> float | None:
        if used.cost is not None:
            return used.cost
        periods = self._periods.get(self._keys.get((used.engine, used.model, used.rate), ""), ())
        if not (tier := tier_for(periods, used.slot * SLOT_SECONDS, used.largest_input)):
            return None
        return (
            tier.request * used.requests
            + tier.uncached * (used.input_tokens - used.cached_tokens - used.cache_write_tokens)
            + tier.cached * used.cached_tokens
            + tier.cache_write * (used.cache_write_tokens - used.hour_write_tokens)
            + tier.hour_write * used.hour_write_tokens
            + tier.output * used.output_tokens
        )


async def costs_of(database: Database, config: Config, sessions: list[str]) -> dict[str, float]:
    """Returns what `omni usage` would give for each session whose whole cost is known."""
    price_list, tiers = PriceList(database, config), None
    while tiers != price_list.tiers:  # Otherwise a sum may hold requests of two tiers.
        tiers = price_list.tiers
        sums = await database.read(partial(charges.sums, tiers=tiers, since=0, only=sessions))
        await price_list.look_up((s.engine, s.model, s.rate) for s in sums if s.cost is None)
    costs: dict[str | None, list[float | None]] = defaultdict(list)
    for used in sums:
        costs[used.session].append(price_list.cost_of(used))
    return {key: sum(filter(None, each)) for key, each in costs.items() if key and None not in each}


async def look_up_ahead(database: Database, config: Config) -> None:
    """Spares the next report the wait for the library."""
    with contained("Looking up prices"):
        await PriceList(database, config).look_up(await database.read(charges.unpriced))


def _release() -> str:
    """Tells one installation of the library from the next, without importing it."""
    if not ((spec := find_spec("genai_prices")) and spec.origin):
        raise OmniError("internal", "The package genai-prices is missing.", _REINSTALL)
    return str(os.stat(spec.origin).st_ctime_ns)


async def _ask_library(listings: list[Listing]) -> list[list[Period]]:
    command = [sys.executable, "-I", "-m", "omni_daemon.features.usage.price_library"]
    done = await run_child(command, "/", {}, msgspec.json.encode(listings))
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise OmniError("internal", f"The prices cannot be read: {cause}", _REINSTALL)
    return msgspec.json.decode(done.stdout, type=list[list[Period]])
