"""What has been imported: each conversation, and each file that one was read from."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from omni_daemon.history.merging import Mark
from omni_daemon.store.chain import Head
from omni_daemon.store.database import Db


class Origin(Struct):
    key: str
    session: str | None
    """None once it has been removed."""
    context: Head
    """The context key of the history that agrees with the file."""
    marks: list[Mark]
    """All that was taken from the file."""


class SeenFile(Struct):
    has_conversation: bool
    session: str | None


def get(db: Db, key: str) -> Origin | None:
    row = db.execute("SELECT session, context, marks FROM origins WHERE key = ?", (key,)).get
    if row is None:
        return None
    return Origin(key, row[0], row[1], msgspec.msgpack.decode(row[2], type=list[Mark]))


def save(db: Db, origin: Origin) -> None:
    row = (origin.key, origin.session, origin.context, msgspec.msgpack.encode(origin.marks))
    db.execute("INSERT OR REPLACE INTO origins VALUES (?, ?, ?, ?)", row)


def seen_file(db: Db, path: Path, stamp: str) -> SeenFile | None:
    """None unless it was imported just as it is now."""
    row = db.execute(
        """SELECT origin IS NOT NULL, session FROM imported_files LEFT JOIN origins ON key = origin
           WHERE path = ? AND stamp = ?""",
        (bytes(path), stamp),
    ).get
    return SeenFile(*row) if row else None


def note_file(db: Db, path: Path, stamp: str, key: str | None) -> None:
    db.execute("INSERT OR REPLACE INTO imported_files VALUES (?, ?, ?)", (bytes(path), stamp, key))


def files_of(db: Db, session_id: str) -> list[str]:
    rows: Iterable[Any] = db.execute(
        "SELECT path FROM imported_files JOIN origins ON key = origin WHERE session = ?",
        (session_id,),
    )
    return [os.fsdecode(path) for (path,) in rows]
