"""Sessions that `omni open` has lent to their engine's own interface.

The loan lasts from the protocol's `Lend` until its `TakeBack`.
"""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct, field

from omni_daemon.store.database import Db
from omni_daemon.store.imports import ImportRecord


class Loan(Struct, kw_only=True):
    session: str
    engine_kind: str = field(name="kind")
    file: str
    """The session file that omni wrote for the engine."""
    origin: ImportRecord
    """What omni wrote into the file, so that the new turns can be told from it."""
    keep: bool = False
    """The copy stays with the engine afterwards."""
    is_back: bool = False
    """The new turns are in the store, and only the copy is left to erase."""


_decode = msgspec.msgpack.Decoder(Loan).decode


def save(db: Db, loan: Loan) -> None:
    row = (loan.session, msgspec.msgpack.encode(loan))
    db.execute("INSERT OR REPLACE INTO loans VALUES (?, ?)", row)


def get(db: Db, session_id: str) -> Loan | None:
    body = db.execute("SELECT record FROM loans WHERE session = ?", (session_id,)).get
    return _decode(body) if body else None


def all_loans(db: Db) -> list[Loan]:
    rows: Iterable[Any] = db.execute("SELECT record FROM loans")
    return [_decode(body) for (body,) in rows]


def delete(db: Db, session_id: str) -> None:
    db.execute("DELETE FROM loans WHERE session = ?", (session_id,))
