"""What has been imported: each conversation, and each file that one was read from."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from omni_daemon.store.chain import Head
from omni_daemon.store.database import Db


class EntryDigest(Struct, frozen=True, array_like=True, gc=False):
    """Enough to recognise an entry when its file is read again, without holding its text."""

    id: str
    kind: str
    """The entry's type: message, compaction and so on."""
    size: int = 0
    """The size of a message's parts. It grows if a reply was read while it was being written."""
    checksum: int = 0


class ImportRecord(Struct):
    """What was taken from one conversation, so that the next import adds only what is new."""

    key: str
    session: str | None
    """This is None once the session has been removed."""
    context: Head
    """The context key of the history that agrees with the file."""
    digests: list[EntryDigest] = field(name="marks")
    """There is one for each entry that was taken from the file."""
    role: Literal["imported", "followed", "replaced"] = "imported"
    """Where the file's new turns go.

    Those of an `imported` file are added to the session, even if that has changed in omni. Those
    of a `followed` file become a fork in that case. Those of a `replaced` file always become a
    fork, since omni has left a newer copy of the session with an engine.
    """
    is_current: bool = False
    """Whether today's readers made the digests, and not those of an older omni."""


class SeenFile(Struct):
    has_conversation: bool
    session: str | None


def get(db: Db, key: str) -> ImportRecord | None:
    query = "SELECT session, context, marks, role, is_current FROM origins WHERE key = ?"
    if (row := db.execute(query, (key,)).get) is None:
        return None
    session, context, packed, role, is_current = row
    digests = msgspec.msgpack.decode(packed, type=list[EntryDigest])
    return ImportRecord(key, session, context, digests, role, bool(is_current))


def of_file(db: Db, path: Path) -> ImportRecord | None:
    """Returns the record of the conversation that the file held when it was last read."""
    key = db.execute("SELECT origin FROM imported_files WHERE path = ?", (bytes(path),)).get
    return get(db, key) if key else None


def change_key(db: Db, old: str, new: str) -> None:
    db.execute("UPDATE origins SET key = ? WHERE key = ?", (new, old))
    db.execute("UPDATE imported_files SET origin = ? WHERE origin = ?", (new, old))


def save(db: Db, record: ImportRecord) -> None:
    digests = msgspec.msgpack.encode(record.digests)
    row = (record.key, record.session, record.context, digests, record.role, record.is_current)
    db.execute("INSERT OR REPLACE INTO origins VALUES (?, ?, ?, ?, ?, ?)", row)


def mark_replaced(db: Db, session_id: str) -> None:
    db.execute("UPDATE origins SET role = 'replaced' WHERE session = ?", (session_id,))


def seen_file(db: Db, path: Path, stamp: str) -> SeenFile | None:
    """Returns None unless the file has been imported and has not changed since."""
    row = db.execute(
        """SELECT origin IS NOT NULL, session FROM imported_files LEFT JOIN origins ON key = origin
           WHERE path = ? AND stamp = ?""",
        (bytes(path), stamp),
    ).get
    return SeenFile(has_conversation=bool(row[0]), session=row[1]) if row else None


def take_uncounted(db: Db, path: Path, stamp: str) -> SeenFile | None:
    """As `seen_file`, for a file that was imported before usage was. It is then seen as any is."""
    db.execute(
        "UPDATE imported_files SET stamp = ?2 WHERE path = ?1 AND stamp = 'uncounted ' || ?2",
        (bytes(path), stamp),
    )
    return seen_file(db, path, stamp) if db.changes() else None


def note_file(db: Db, path: Path, stamp: str, key: str | None) -> None:
    db.execute("INSERT OR REPLACE INTO imported_files VALUES (?, ?, ?)", (bytes(path), stamp, key))


def note_failures(db: Db, files: Iterable[tuple[Path, str]]) -> None:
    """Takes each file with its stamp. `was_tried` then knows them, and `seen_file` does not."""
    db.executemany(
        """INSERT INTO imported_files VALUES (?1, 'failed ' || ?2, NULL)
           ON CONFLICT DO UPDATE SET stamp = excluded.stamp""",
        ((bytes(path), stamp) for path, stamp in files),
    )


def was_tried(db: Db, path: Path, stamp: str) -> bool:
    query = "SELECT 1 FROM imported_files WHERE path = ?1 AND stamp IN (?2, 'failed ' || ?2)"
    return bool(db.execute(query, (bytes(path), stamp)).get)


def note_offer(db: Db, folder: Path) -> None:
    """Records that the user has been offered the engines' sessions of this directory."""
    note_file(db, folder, "offered", None)


def was_offered(db: Db, folder: Path) -> bool:
    return was_tried(db, folder, "offered")


def files_of(db: Db, session_id: str) -> list[str]:
    rows: Iterable[Any] = db.execute(
        """SELECT path FROM imported_files JOIN origins ON key = origin
           WHERE session = ? AND path NOT IN (SELECT path FROM native_copies)""",
        (session_id,),
    )
    return [os.fsdecode(path) for (path,) in rows]
