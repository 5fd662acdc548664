"""The sessions that omni has written into the engines' own folders, and left there."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec import Struct

from omni_daemon.store import imports
from omni_daemon.store.database import Db
from omni_daemon.store.imports import ImportRecord


class NativeCopy(Struct):
    path: Path
    kind: str
    """The kind of engine that it was written for."""


def add(db: Db, copy: NativeCopy, origin: ImportRecord) -> None:
    origin.role = "followed"
    imports.save(db, origin)
    row = (os.fsencode(os.path.realpath(copy.path)), copy.kind, origin.key)
    db.execute("INSERT OR REPLACE INTO native_copies VALUES (?, ?, ?)", row)


def origin_at(db: Db, path: Path) -> str | None:
    """Returns the key of a copy's import record, or None for any other file."""
    key: str | None = db.execute(
        "SELECT origin FROM native_copies WHERE path = ?", (bytes(path),)
    ).get
    return key


def of_session(db: Db, session_id: str | None) -> list[NativeCopy]:
    """With None, returns the copies of all the sessions that have not been removed."""
    return _where(db, "session = coalesce(?, session)", session_id)


def files_of(db: Db, session_ids: Iterable[str]) -> list[str]:
    """Returns the copies of these sessions and of their relatives, unless the file is gone.

    A copy passes to a fork with its turns, and still holds the history that they share.
    """
    family = "SELECT id FROM sessions WHERE family = (SELECT family FROM sessions WHERE id = ?)"
    paths = {
        copy.path for each in session_ids for copy in _where(db, f"session IN ({family})", each)
    }
    return sorted(str(path) for path in paths if path.exists() or path.parent.is_file())


def _where(db: Db, condition: str, value: str | None) -> list[NativeCopy]:
    query = f"SELECT path, kind FROM native_copies JOIN origins ON key = origin WHERE {condition}"
    rows: Iterable[Any] = db.execute(query, (value,))
    return [NativeCopy(Path(os.fsdecode(path)), kind) for path, kind in rows]


def exist(db: Db) -> bool:
    return bool(db.execute("SELECT 1 FROM native_copies LIMIT 1").get)
