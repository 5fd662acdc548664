"""Storing a file's entries in many short transactions, before one more chains them all."""

import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

import trio

from omni_daemon.features.exchange.worker.process import Worker
from omni_daemon.history.outline import Row
from omni_daemon.store import chain
from omni_daemon.store.database import Database, Db

_MOST_PER_BATCH = 500


@asynccontextmanager
async def staged(
    database: Database, worker: Worker, places: Sequence[int]
) -> AsyncIterator[list[Row]]:
    """Those entries of the file that was last read. They go again unless `keep` is committed."""
    try:
        rows: list[Row] = []
        while len(rows) < len(places):
            batch = await worker.fetch(list(places[len(rows) : len(rows) + _MOST_PER_BATCH]))
            rows += await database.write(partial(_stage, batch))
        yield rows
    finally:
        with trio.CancelScope(shield=True):
            await sweep(database)


def keep(db: Db) -> None:
    db.execute("DELETE FROM staged_entries")


async def sweep(database: Database) -> None:
    while first := database.reader.execute("SELECT min(first) FROM staged_entries").get:
        await database.write(partial(_discard, first))


def _stage(batch: list[chain.Packed], db: Db) -> list[Row]:
    rows = [chain.add_packed(db, packed) for packed in batch]
    db.execute("INSERT INTO staged_entries VALUES (?, ?)", (rows[0].key, rows[-1].key))
    # Only what chaining needs is held, since there may be a million of them.
    return [
        Row(
            key=row.key,
            kind=sys.intern(row.kind),
            tokens=0,
            calls="",
            preview="",
            intact=row.intact,
        )
        for row in rows
    ]


def _discard(first: int, db: Db) -> None:
    last = db.execute("DELETE FROM staged_entries WHERE first = ? RETURNING last", (first,)).get
    db.execute("DELETE FROM entries WHERE id BETWEEN ? AND ?", (first, last))
