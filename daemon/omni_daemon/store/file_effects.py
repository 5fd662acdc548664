"""What each turn did to the files, as snapshot ids. The snapshots themselves are in workspace/."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import msgspec
from msgspec import Struct

from omni_daemon.store.database import Db
from omni_daemon.store.sessions import StoredSession

Moment = Literal["start", "middle", "end"] | int
"""Where a message is in its turn: before, between or after the tool calls.

A number is an index into `FileEffect.stops`. "middle" is a place that has no snapshot.
"""


class CallStep(Struct, omit_defaults=True, kw_only=True):
    """A change from one snapshot to another, made while tool calls ran."""

    old: str
    new: str
    calls: list[str] = []
    """Their ids. A hook has none."""
    is_uncertain: bool = False
    """It also spans time in which no tool ran, so a person may have made part of it."""


class Stop(Struct, frozen=True, kw_only=True):
    """The files at a message in the middle of a turn."""

    snapshot: str
    steps_done: int
    """How many of the turn's `CallStep`s came before it."""


class FileEffect(Struct, omit_defaults=True, kw_only=True):
    """What one turn, undo, redo or apply did to the files of one checkout."""

    root: str
    steps: list[tuple[str, str]] | None
    """Each step goes from one snapshot to another. This is None if they are not all known."""
    start: str | None = None
    """The snapshot at the start of a turn."""
    last: str | None = None
    """A turn's latest snapshot."""
    by_call: list[CallStep] | None = None
    """The known steps of a turn, call by call."""
    stops: list[Stop] = []
    beside_jobs: list[tuple[str, str]] = []
    """What changed between a turn's calls while a background job ran. It is never undone."""
    is_typed: bool = False
    """It is that of a shell command which the user typed, so no agent had a part in it."""
    missing: str | None = None
    """Why `steps` or `start` is not known."""
    taken_back: bool = False
    """It was undone with its files, so redo brings them back."""
    id: int | None = None

    @property
    def end(self) -> str | None:
        if self.steps is None:
            return None
        return self.last or (self.steps[-1][1] if self.steps else self.start)

    @property
    def call_steps(self) -> list[CallStep]:
        """A turn that was stored with only its start and its end is one uncertain step."""
        if self.by_call is not None or not self.start:
            return self.by_call or []
        return [CallStep(old=old, new=new, is_uncertain=True) for old, new in self.steps or ()]

    def steps_done_at(self, moment: Moment) -> int:
        if isinstance(moment, int):
            return self.stops[moment].steps_done
        return len(self.call_steps) if moment == "end" else 0

    @property
    def snapshots(self) -> set[str]:
        steps = [*(self.steps or ()), *self.beside_jobs, *((s.old, s.new) for s in self.call_steps)]
        found = {self.start, self.last, *(stop.snapshot for stop in self.stops)}
        return {snapshot for snapshot in found.union(*steps) if snapshot}


class Authored(Struct, kw_only=True):
    """An effect, with the session that had it."""

    effect: FileEffect
    session: str
    family: int
    revision: int | None


def joined(steps: Iterable[CallStep]) -> list[tuple[str, str]]:
    """Makes one step of each run of steps that have no other change between them."""
    result: list[tuple[str, str]] = []
    for step in steps:
        old = result.pop()[0] if result and result[-1][1] == step.old else step.old
        result.append((old, step.new))
    return result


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


def add_steps(db: Db, key: int, steps: Iterable[CallStep]) -> None:
    """Adds to a turn that has ended. Calls that overlap give the same step, which counts once."""
    for effect in _select(db, "WHERE id = ?", key):
        known = {(step.old, step.new): step for step in (*steps, *effect.call_steps)}
        # A snapshot's id ends in its time.
        effect.by_call = sorted(known.values(), key=lambda step: step.new)
        effect.steps = joined(effect.by_call)
        effect.last = max(effect.snapshots)
        query = "UPDATE file_effects SET body = ? WHERE id = ?"
        db.execute(query, (msgspec.json.encode(effect), key))


def place_messages(db: Db, effect_id: int, moments: Iterable[tuple[str, Moment]]) -> None:
    rows = [(message_id, effect_id, str(moment)) for message_id, moment in moments]
    db.executemany("INSERT OR REPLACE INTO file_moments VALUES (?, ?, ?)", rows)


def carry_over(db: Db, replaces: Mapping[str, str]) -> None:
    """Gives each edited message the files of the one that it replaces. It maps new ids to old."""
    query = """INSERT OR REPLACE INTO file_moments
               SELECT ?, effect, moment FROM file_moments WHERE message_id = ?"""
    db.executemany(query, list(replaces.items()))


def _moment(text: Any) -> Moment:
    moment: Moment = int(text) if text.isdecimal() else text
    return moment


def messages_of(db: Db, effect: FileEffect, *, only_typed: bool = False) -> dict[str, Moment]:
    query = """SELECT message_id, moment FROM file_moments JOIN entries USING (message_id)
               WHERE effect = ? AND (NOT ? OR kind = 'user' AND NOT synthetic)"""
    rows: Iterable[Any] = db.execute(query, (effect.id, only_typed))
    return {message_id: _moment(moment) for message_id, moment in rows}


def of_message(db: Db, message_id: str) -> tuple[FileEffect, Moment] | None:
    query = "SELECT effect, moment FROM file_moments WHERE message_id = ?"
    row = db.execute(query, (message_id,)).get
    return (_select(db, "WHERE id = ?", row[0])[0], _moment(row[1])) if row else None


def _all_of_revision(db: Db, record: StoredSession, revision: int) -> list[FileEffect]:
    rest = "WHERE family = ? AND session = ? AND revision = ? ORDER BY id"
    return _select(db, rest, record.family, record.session.id, revision)


def of_revision(db: Db, record: StoredSession, revision: int) -> FileEffect | None:
    """Returns all that a revision did as one effect, since it may hold several turns."""
    if not (effects := _all_of_revision(db, record, revision)):
        return None
    if unknown := [each for each in effects if each.steps is None]:
        return unknown[0]
    steps = [step for each in effects for step in each.steps or ()]
    first, last = effects[0], effects[-1]
    return FileEffect(
        root=last.root, steps=steps, start=first.start, last=last.end, taken_back=last.taken_back
    )


def last_turn_of(db: Db, record: StoredSession) -> FileEffect | None:
    """Returns the newest turn of the session's own agent that has all its snapshots."""
    query = "SELECT id FROM file_effects WHERE family = ? AND session = ? ORDER BY id DESC"
    keys = db.execute(query, (record.family, record.session.id)).fetchall()
    effects = (_select(db, "WHERE id = ?", key)[0] for (key,) in keys)
    return next((each for each in effects if each.start and each.end and not each.is_typed), None)


def mentioning(db: Db, text: str) -> list[Authored]:
    """Returns the effects that have a snapshot with `text` in its id, oldest first."""
    query = """SELECT id, body, session, family, revision FROM file_effects
               WHERE instr(body, CAST(? AS BLOB)) ORDER BY id"""
    rows: Iterable[Any] = db.execute(query, (text,))
    return [
        Authored(
            effect=msgspec.structs.replace(_decode(body), id=key),
            session=session,
            family=family,
            revision=revision,
        )
        for key, body, session, family, revision in rows
    ]


def of_family_since(db: Db, family: int, first: int) -> list[FileEffect]:
    """Returns the effects from the id `first` on, oldest first."""
    return _select(db, "WHERE family = ? AND id >= ? ORDER BY id", family, first)


def set_taken_back(db: Db, record: StoredSession, revision: int, value: bool) -> None:
    for effect in _all_of_revision(db, record, revision):
        if effect.taken_back != value:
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
    return {snapshot for effect in effects for snapshot in effect.snapshots}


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
