"""The user's time zone, and the times that they type."""

import os
import re
import time
from contextlib import suppress
from datetime import date, datetime, timedelta

from omni_protocol.errors import OmniError

_AGO = re.compile(r"([0-9]{1,5})([mhdw])")
_DAYS = {"today": "1d", "yesterday": "2d"}


def time_zone() -> str | None:
    """Returns the zone's name or rule, or None if it is the machine's."""
    if "TZ" not in os.environ:
        return None
    zone = os.environ["TZ"].removeprefix(":")
    if not zone.startswith("/"):
        return zone
    _, found, name = os.path.realpath(zone).rpartition("/zoneinfo/")
    return name if found else None


def parse_since(text: str) -> float:
    """Days are whole ones and include today, so that no row of a report shows part of a day."""
    with suppress(ValueError, OverflowError):
        if not (ago := _AGO.fullmatch(_DAYS.get(text, text))):
            return datetime.fromisoformat(text).timestamp()
        count, unit = int(ago[1]), ago[2]
        if unit in "mh":
            return time.time() - count * (60 if unit == "m" else 3600)
        first = date.today() - timedelta(count * (7 if unit == "w" else 1) - 1)
        return time.mktime(first.timetuple())
    hint = "Give a date such as 2026-03-01, today, yesterday, or 30m, 12h, 7d or 4w."
    raise OmniError("usage", f"`{text}` is not a time to start at.", hint)
