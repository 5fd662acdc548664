"""The prices that have been looked up, since loading the price library is slow."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from omni_daemon.history.prices import Period
from omni_daemon.store.database import Db


def of_release(db: Db, release: str) -> dict[str, list[Period]]:
    rows: Iterable[Any] = db.execute("SELECT key, body FROM prices WHERE release = ?", (release,))
    return {key: msgspec.json.decode(body, type=list[Period]) for key, body in rows}


def save(db: Db, release: str, prices: Mapping[str, list[Period]]) -> None:
    db.execute("DELETE FROM prices WHERE release != ?", (release,))
    rows = [(key, release, msgspec.json.encode(periods)) for key, periods in prices.items()]
    db.executemany("INSERT OR REPLACE INTO prices VALUES (?, ?, ?)", rows)
