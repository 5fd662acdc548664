"""What each request used. Undo, edits and `rm` leave these rows, as the tokens stay spent."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import apsw
import msgspec
from msgspec import Struct

from omni_daemon.history.charges import Charge, Rate, session_total
from omni_protocol.views import Session

SLOT_SECONDS = 900
"""Every time zone's midnight, and every change of a price, is on a quarter of an hour."""

_COUNTS = (
    "input_tokens",
    "cached_tokens",
    "cache_write_tokens",
    "hour_write_tokens",
    "output_tokens",
)
_FIELDS = ("time", "engine", "model", *_COUNTS, "cost", "rate")
_MOST = 10**12
_LONGEST_NAME = 200
# A copy that was made while the reply streamed has the lower counts. A fork's copy may be later.
_ADD = f"""
    INSERT INTO charges (key, session, {", ".join(_FIELDS)})
    VALUES (?, (SELECT id FROM sessions WHERE id = ?){", ?" * len(_FIELDS)})
    ON CONFLICT DO UPDATE SET
        session = coalesce(session, excluded.session),
        time = min(time, excluded.time),
        cost = coalesce(max(cost, excluded.cost), cost, excluded.cost),
        {", ".join(f"{name} = max({name}, excluded.{name})" for name in _COUNTS)}
"""


def add(
    db: apsw.Connection,
    charges: Iterable[Charge],
    session_id: str | None,
    engine: str = "",
    model: str = "",
) -> None:
    """A request that is known already stays with its first session, for as long as that exists."""
    now = time.time()

    def row(charge: Charge) -> tuple[Any, ...]:
        # The figures may be from any file, and one absurd row must not break every report.
        given = _within(charge.input_tokens, _MOST)
        cached = _within(charge.cached_tokens, given)
        written = _within(charge.cache_write_tokens, given - cached)
        return (
            int.from_bytes(bytes.fromhex(charge.key), signed=True),
            session_id,
            _within(charge.time, now),
            (charge.engine or engine)[:_LONGEST_NAME],
            (charge.model or model)[:_LONGEST_NAME],
            given,
            cached,
            written,
            _within(charge.hour_write_tokens, written),
            _within(charge.output_tokens, _MOST),
            None if charge.cost is None else _within(charge.cost, _MOST),
            charge.rate,
        )

    db.executemany(_ADD, [row(charge) for charge in charges if not charge.is_empty])


def _within(value: float, most: float) -> float:
    return min(value, most) if value > 0 else 0


def add_to_session(db: apsw.Connection, charges: Iterable[Charge], session: Session) -> None:
    add(db, charges, session.id, session.engine, session.answered_by or session.model or "")


def of_session(db: apsw.Connection, session_id: str) -> list[Charge]:
    query = f"SELECT key, {', '.join(_FIELDS)} FROM charges WHERE session = ? ORDER BY time"
    rows: Iterable[Any] = db.execute(query, (session_id,))
    return [
        Charge(key=key.to_bytes(8, signed=True).hex(), **dict(zip(_FIELDS, rest, strict=True)))
        for key, *rest in rows
    ]


class Sum(NamedTuple):
    """Charges that are in the same row of every report, and have the same price for a token."""

    session: str | None
    slot: int
    engine: str
    model: str
    rate: Rate
    requests: int
    largest_input: int
    cost: float | None
    input_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    hour_write_tokens: int
    output_tokens: int


def sums(
    db: apsw.Connection, tiers: Sequence[int], since: float, only: Sequence[str] | None
) -> list[Sum]:
    """`tiers` are the sizes of request above which some model's prices change."""
    chosen = "? IS NULL" if only is None else "session IN (SELECT value FROM json_each(?))"
    rows: Iterable[Any] = db.execute(
        f"""SELECT session, CAST(time / {SLOT_SECONDS} AS INTEGER) AS slot, engine, model, rate,
                count(), max(input_tokens), sum(cost), {", ".join(f"sum({n})" for n in _COUNTS)}
            FROM charges WHERE time >= ? AND {chosen}
            GROUP BY slot, session, engine, model, rate,
                (cost IS NULL){" + 2 * (input_tokens > ?)" * len(tiers)}""",
        (since, None if only is None else msgspec.json.encode(only).decode(), *tiers),
    )
    return [Sum(*row) for row in rows]


def unpriced(db: apsw.Connection) -> list[tuple[str, str, Rate]]:
    """Returns the engine, the model and the rate of the requests that came without a cost."""
    query = "SELECT DISTINCT engine, model, rate FROM charges WHERE cost IS NULL"
    rows: list[Any] = db.execute(query).fetchall()
    return rows


class Payer(NamedTuple):
    cwd: str
    name: str | None
    title: str


def payers(db: apsw.Connection) -> dict[str | None, Payer]:
    """A charge has no words of its own, so that `rm` and `redact` need not look for any."""
    rows: Iterable[Any] = db.execute(
        """SELECT id, cwd, name, CASE WHEN json_valid(CAST(record AS TEXT))
           THEN CAST(record AS TEXT) ->> '$.session.title' END FROM sessions"""
    )
    return {key: Payer(cwd, name, title or "") for key, cwd, name, title in rows}


class _Record(Struct):
    session: Session


def from_totals(db: apsw.Connection) -> None:
    """A part of the step to format 3. Earlier formats kept only a total for each session."""
    records: list[Any] = db.execute("SELECT record FROM sessions ORDER BY rowid").fetchall()
    for (record,) in records:
        with suppress(msgspec.DecodeError):  # A damaged session must not keep the store shut.
            session = msgspec.json.decode(record, type=_Record).session
            total = session_total(session.usage, session.created, session.updated)
            add_to_session(db, [total], session)
