import random
import shutil
import time
from contextlib import closing
from datetime import UTC, datetime

import genai_prices
import pytest

from omni_daemon.engines.events import Used
from omni_daemon.features.exchange.worker.charges import charges_of
from omni_daemon.features.usage import price_library, pricing
from omni_daemon.features.usage.time_zones import zone_of
from omni_daemon.formats import omni
from omni_daemon.history.charges import Charge
from omni_daemon.history.prices import Listing
from omni_daemon.store import charges, sessions
from omni_daemon.store.database import Database
from omni_protocol.errors import OmniError
from omni_protocol.requests.usage import GetUsage
from omni_protocol.settings import Usage
from tests.stores import FOLDER


@pytest.fixture
def asked(monkeypatch):
    """The listings that the price library was asked about."""
    listings = []

    async def ask(new):
        listings.extend(new)
        return [price_library.periods_of(each) for each in new]

    monkeypatch.setattr(pricing, "_ask_library", ask)
    return listings


async def report(run, *new, **fields):
    await run.daemon.database.write(lambda db: charges.add(db, new, None, "pi"))
    return await run.call(GetUsage(**fields))


def random_charge(dice, model):
    given = dice.choice([5000, 200_000, 200_001, 272_001, 900_000])
    written = dice.randrange(given // 2)
    return Charge(
        # Few moments, so that requests of several tiers share a quarter of an hour.
        time=datetime(
            dice.choice([2025, 2026]), 6, 9, dice.choice([1, 18]), tzinfo=UTC
        ).timestamp(),
        model=model,
        input_tokens=given,
        cached_tokens=dice.randrange(given // 2),
        cache_write_tokens=written,
        hour_write_tokens=written // 3,
        output_tokens=dice.randrange(9000),
    )


def librarys_price(charge):
    usage = genai_prices.Usage(
        input_tokens=charge.input_tokens,
        cache_read_tokens=charge.cached_tokens,
        cache_write_tokens=charge.cache_write_tokens,
        cache_write_1h_tokens=charge.hour_write_tokens,
        output_tokens=charge.output_tokens,
    )
    provider, _, model = charge.model.rpartition("/")
    moment = datetime.fromtimestamp(charge.time, UTC)
    price = genai_prices.calc_price(
        usage, model, provider_id=provider or None, genai_request_timestamp=moment
    )
    return float(price.total_price)


async def test_each_request_costs_what_the_library_says_which_is_asked_once(run, asked):
    # These have tiers, a change of price, cheaper hours, and a price for each request.
    models = ["claude-sonnet-4-5", "claude-opus-4-6", "gpt-5.4", "o3", "gemini-2.5-pro"]
    models += ["deepseek/deepseek-chat", "perplexity/sonar"]
    dice = random.Random(1)
    spent = [random_charge(dice, model) for model in models for _ in range(30)]
    costs = {m: sum(librarys_price(each) for each in spent if each.model == m) for m in models}
    for _ in range(2):
        rows = (await report(run, *spent, by="model")).rows
        assert {row.key: row.cost for row in rows} == pytest.approx(costs)
    assert len(asked) == len(models)


async def test_the_engines_price_comes_first_and_none_is_guessed(run, asked):
    known = {"model": "gpt-5", "input_tokens": 1000}
    unknown = [
        Charge(**known, rate="unknown"),
        Charge(**known, rate="fast"),
        Charge(**known, engine="a-server-that-is-gone"),
        Charge(model="home-made", input_tokens=1000),
    ]
    found = await report(run, Charge(**known, cost=7), *unknown)
    assert (found.total.cost, found.total.known_cost, found.total.unpriced_tokens) == (
        None,
        7,
        4000,
    )
    assert found.unpriced_models == ["gpt-5", "home-made"]
    assert not price_library.periods_of(Listing("gpt-5", url="http://localhost:11434/v1"))
    assert price_library.periods_of(Listing("gpt-5", url="https://api.openai.com/v1"))


async def test_absurd_figures_spoil_no_report(run, asked):
    odd = Charge(time=1e300, input_tokens=10**30, cached_tokens=10**31, output_tokens=-1, cost=-1)
    [row] = (await report(run, odd, time_zone="UTC")).rows
    assert row.key == time.strftime("%F", time.gmtime())
    assert row.input_tokens == row.cached_tokens > row.output_tokens == row.cost == 0


async def test_a_sub_agent_is_counted_between_turns(run):
    engine = await run.turn("hello")
    await engine.emit(Used(Usage(5, 1, 0.5)))
    [row] = (await report(run, by="session")).rows
    assert (row.key, row.title, row.input_tokens, row.cost) == (run.id, "hello", 5, 0.5)


@pytest.mark.parametrize("zone", ["America/New_York", "EST5EDT,M3.2.0,M11.1.0"])
def test_a_zone_has_summer_time(zone):
    hours = [datetime(2026, month, 1, 12, tzinfo=UTC).astimezone(zone_of(zone)) for month in (1, 7)]
    assert [each.hour for each in hours] == [7, 8]


@pytest.mark.parametrize("zone", ["Mars/Base", "../x", "Europe", "a\nb", "é"])
def test_an_unknown_zone_is_refused(zone):
    with pytest.raises(OmniError, match="no time zone"):
        zone_of(zone)


@pytest.mark.parametrize("file", sorted(FOLDER.glob("format-[12].db")), ids=lambda path: path.stem)
def test_a_released_store_keeps_each_sessions_total(tmp_path, file):
    with closing(Database(shutil.copy(file, str(tmp_path)))) as store:
        for name in ("chat", "fork", "codex"):
            session = sessions.by_id_or_name(store.reader, name).session
            kept = charges.of_session(store.reader, session.id)
            assert sum((each.usage for each in kept), Usage()) == session.usage
            assert bool(kept) == (name != "fork")
        # An export of that release is the same total again.
        about = omni.About(created=session.created, updated=1, usage=session.usage)
        [again] = charges_of(omni.Bundle(1, about, None, []), file, about)
        assert (again.key, again.model) == (kept[0].key, "")
        assert (kept[0].engine, kept[0].model) == ("codex", session.answered_by)
