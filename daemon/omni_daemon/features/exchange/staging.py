"""Staging: storing a file's entries in many short transactions, before they are in any history.

One long transaction would hold up every other session. A last, short one adds the staged entries to
a session and confirms them. Entries that are never confirmed, as after a crash, are deleted.
"""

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
    database: Database, worker: Worker, indexes: Sequence[int]
) -> AsyncIterator[list[Row]]:
    """Stages these entries of the file that was last read. The body must commit `confirm`."""
    try:
        rows: list[Row] = []
        while len(rows) < len(indexes):
            batch = await worker.fetch(list(indexes[len(rows) : len(rows) + _MOST_PER_BATCH]))
            rows += await database.write(partial(_stage, batch))
        yield rows
    finally:
        with trio.CancelScope(shield=True):
            await discard_unconfirmed(database)


def confirm(db: Db) -> None:
    db.execute("DELETE FROM staged_entries")


async def discard_unconfirmed(database: Database) -> None:
    while first := database.reader.execute("SELECT min(first) FROM staged_entries").get:
        await database.write(partial(_discard, first))


def _stage(batch: list[chain.Packed], db: Db) -> list[Row]:
    rows = chain.add_packed(db, batch)
    db.execute("INSERT INTO staged_entries VALUES (?, ?)", (rows[0].key, rows[-1].key))
    # There may be a million rows, so each keeps only what is needed to add it to a history.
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
