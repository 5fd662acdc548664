import time
from datetime import date, datetime, timedelta

import pytest

from omni_client.interact.local_time import parse_since
from omni_client.render.differences import unstyled
from omni_client.render.usage import usage_table
from omni_client.render.words import width_of
from omni_protocol.errors import OmniError
from omni_protocol.requests.usage import UsageReport, UsageRow


def row(key, tokens, cost, **fields):
    unpriced = 0 if cost else tokens
    figures = {"cost": cost, "known_cost": cost or 0, "unpriced_tokens": unpriced}
    return UsageRow(key=key, input_tokens=tokens, **figures | fields)


@pytest.mark.parametrize("width", [60, 120])
def test_a_table_fits_and_keeps_its_figures_and_bars(width):
    rows = [row("s1", 999_999, 1200.0, title="数据\x1b[2J\n" * 40), row(None, 1500, 0.001)]
    report = UsageReport(rows, row(None, 1_001_499, 1200.001), [])
    head, first, second, total = usage_table(report, "session", width, unstyled).splitlines()
    assert width_of(first) == width and "\x1b" not in first
    assert first.endswith("█" * 8) and " 1M " in first and "$1,200.00" in total
    assert ("CACHED" in head) == (width > 60)
    assert head.endswith("COST") and second.endswith("<$0.01  ▏")


def test_bars_show_tokens_when_no_price_is_known():
    report = UsageReport([row("a", 80, None), row("b", 40, None)], row(None, 120, None), ["a"])
    head, *lines = usage_table(report, "model", 120, unstyled).splitlines()
    assert head.endswith("tokens")
    assert [line.count("█") for line in lines] == [40, 20, 0]


def test_days_are_whole_and_hours_are_exact():
    midnight = datetime.combine(date.today(), datetime.min.time())
    for text, days in (("today", 0), ("yesterday", 1), ("7d", 6), ("2w", 13)):
        assert parse_since(text) == (midnight - timedelta(days)).timestamp()
    assert parse_since("2h") == pytest.approx(time.time() - 7200, abs=60)
    for text in ("", "7", "-1d", "2026-13-01"):
        with pytest.raises(OmniError):
            parse_since(text)
