"""What each turn did to the files, as snapshot ids. The snapshots themselves are in workspace/."""

from collections.abc import Iterable
from typing import Any, Literal

import msgspec
from msgspec import Struct

from omni_daemon.store.database import Db
from omni_daemon.store.sessions import StoredSession

Moment = Literal["start", "middle", "end"]
"""Where a message is in its turn: before, between or after the tool calls.

There are snapshots only of the start and the end.
"""


class FileEffect(Struct, omit_defaults=True, kw_only=True):
    """What one turn, undo, redo or apply did to the files of one checkout."""

    root: str
    steps: list[tuple[str, str]] | None
    """Each step goes from one snapshot to another. This is None if they are not known."""
    start: str | None = None
    """The snapshot at the start of a turn."""
    missing: str | None = None
    """Why `steps` or `start` is not known."""
    taken_back: bool = False
    """It was undone with its files, so redo brings them back."""
    id: int | None = None

    @property
    def end(self) -> str | None:
        if self.steps is None:
            return None
        return self.steps[-1][1] if self.steps else self.start


_decode = msgspec.json.Decoder(FileEffect).decode


def _select(db: Db, rest: str, *values: Any) -> list[FileEffect]:
    rows: Iterable[Any] = db.execute(f"SELECT id, body FROM file_effects {rest}", values)
    return [msgspec.structs.replace(_decode(body), id=key) for key, body in rows]


def save(db: Db, record: StoredSession, revision: int | None, effect: FileEffect) -> int:
    """`revision` is the one whose undo takes the effect back."""
    row = (effect.id, record.family, record.session.id, revision, msgspec.json.encode(effect))
    query = """INSERT INTO file_effects VALUES (?1, ?2, ?3, ?4, ?5)
               ON CONFLICT (id) DO UPDATE SET revision = ?4, body = ?5 RETURNING id"""
    key: int = db.execute(query, row).get
    return key


def place_messages(db: Db, effect_id: int, moments: Iterable[tuple[str, Moment]]) -> None:
    rows = [(message_id, effect_id, moment) for message_id, moment in moments]
    db.executemany("INSERT OR REPLACE INTO file_moments VALUES (?, ?, ?)", rows)


def of_message(db: Db, message_id: str) -> tuple[FileEffect, Moment] | None:
    query = "SELECT effect, moment FROM file_moments WHERE message_id = ?"
    row = db.execute(query, (message_id,)).get
    return (_select(db, "WHERE id = ?", row[0])[0], row[1]) if row else None


def of_revision(db: Db, record: StoredSession, revision: int) -> FileEffect | None:
    rest = "WHERE family = ? AND session = ? AND revision = ? ORDER BY id DESC LIMIT 1"
    return next(iter(_select(db, rest, record.family, record.session.id, revision)), None)


def of_family_since(db: Db, family: int, first: int) -> list[FileEffect]:
    """Returns the effects from the id `first` on, oldest first."""
    return _select(db, "WHERE family = ? AND id >= ? ORDER BY id", family, first)


def set_taken_back(db: Db, record: StoredSession, revision: int, value: bool) -> None:
    effect = of_revision(db, record, revision)
    if effect and effect.taken_back != value:
        save(db, record, revision, msgspec.structs.replace(effect, taken_back=value))


def sessions_within(db: Db, folder: str) -> list[str]:
    """Lists the sessions whose directory is `folder` or lies below it."""
    # "0" is the character after "/".
    query = "SELECT id FROM sessions WHERE cwd = ?1 OR cwd > ?1 || '/' AND cwd < ?1 || '0'"
    rows: Iterable[Any] = db.execute(query, (folder,))
    return [session_id for (session_id,) in rows]


def wanted(db: Db) -> set[str]:
    """Returns the snapshots that some session may still need."""
    return snapshots_in(_select(db, ""))


def snapshots_in(effects: Iterable[FileEffect]) -> set[str]:
    found = set()
    for effect in effects:
        found |= {effect.start, *(snapshot for step in effect.steps or () for snapshot in step)}
    return {snapshot for snapshot in found if snapshot}


def restored(db: Db) -> dict[tuple[str, str], str]:
    return restored_in(_select(db, ""))


def restored_in(effects: Iterable[FileEffect]) -> dict[tuple[str, str], str]:
    """Maps each step that an undo, redo or apply wrote to the root of its checkout."""
    return {step: each.root for each in effects if not each.start for step in each.steps or ()}


def lost_with(db: Db, record: StoredSession) -> list[FileEffect]:
    """Returns the session's effects and, if it is the last of its family, the family's too."""
    is_last = "NOT EXISTS (SELECT 1 FROM sessions WHERE family = ?1 AND id != ?2)"
    rest = f"WHERE family = ?1 AND (session = ?2 OR {is_last})"
    return _select(db, rest, record.family, record.session.id)


def forget_if_unused(db: Db, family: int) -> None:
    """A removed session's effects stay for as long as a relative may go back through them."""
    unused = "NOT EXISTS (SELECT 1 FROM sessions WHERE family = ?1)"
    db.execute(f"DELETE FROM file_effects WHERE family = ?1 AND {unused}", (family,))
