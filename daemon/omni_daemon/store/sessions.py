"""The sessions table."""

import difflib
import random
from collections.abc import Iterable
from typing import Any, Literal

import apsw
from msgspec import Struct

from omni_daemon.store import windows
from omni_daemon.store.chain import Head
from omni_daemon.store.codec import Codec
from omni_daemon.store.database import Db
from omni_protocol.errors import OmniError
from omni_protocol.hints import Hint, Suggestion
from omni_protocol.settings import Permissions, ThinkingLevel
from omni_protocol.views import IN_A_TURN, Session, Status

TurnState = Literal["idle", "running", "waiting", "stopped", "failed"]

_SEE_THE_LIST = Hint(Suggestion("ls"), " lists them.")

# A list of sessions is sorted by rank, so that those that need a person come first.
_RANKS: dict[Status, int] = {
    "waiting": 0,
    "stopped": 1,
    "failed": 1,
    "running": 2,
    "idle": 3,
    "paused": 3,
    "archived": 4,
}


class ChosenEngine(Struct, kw_only=True):
    """The fields of a `Session` that a move to another engine replaces."""

    engine: str
    model: str | None
    thinking: ThinkingLevel | None
    own_mode: Permissions | None


class StoredSession(Struct, omit_defaults=True, kw_only=True):
    """A session as clients see it, with what only the daemon needs."""

    session: Session
    family: int
    """A number that a session shares with its forks. Only they can share nodes."""
    head: Head = None
    state: TurnState = "idle"
    paused: bool = False
    lent: bool = False
    """It is open in its engine's own interface. Messages are queued until it is back."""
    archived: bool = False
    system: str | None = None
    grants: list[str] = []
    """What the user allowed for the whole session."""
    moved_from: ChosenEngine | None = None
    """What the user chose, while a usage limit has the session on another engine."""
    latest: int = -1
    """The number of the newest revision."""
    position: int = -1
    """The revision whose history is current. It is behind `latest` after an undo."""
    undone: list[int] = []
    """The revisions that redo goes to, the next one last."""

    @property
    def in_turn(self) -> bool:
        return self.state in IN_A_TURN

    @property
    def awaits_reset(self) -> bool:
        """Its turn has no engine, and goes on when a usage limit ends."""
        return self.in_turn and self.session.resets_at is not None

    @property
    def status(self) -> Status:
        if self.in_turn:
            return self.state
        if self.archived:
            return "archived"
        return "paused" if self.must_queue else self.state

    @property
    def must_queue(self) -> bool:
        return self.in_turn or self.paused or self.lent

    def require_no_turn(self) -> None:
        own_id = self.session.id
        if self.lent:
            message = f"Session {own_id} is open in {self.session.engine}'s own interface."
            advice = f"Quit that first. If it is gone, use `omni open {own_id} --take-back`."
            raise OmniError("conflict", message, advice)
        if self.in_turn:
            hint = Hint(
                "Use ",
                Suggestion("wait", own_id),
                " or ",
                Suggestion("interrupt", own_id),
                " first.",
            )
            raise OmniError("conflict", f"A turn is running in session {own_id}.", hint)


_RECORD = Codec[StoredSession](StoredSession)


def _select(db: Db, rest: str, *values: Any) -> list[StoredSession]:
    rows: Iterable[Any] = db.execute(f"SELECT record FROM sessions {rest}", values)
    records = [_RECORD.decode(record) for (record,) in rows]
    windows.fill_in(db, [each.session for each in records if not each.session.reported_window])
    return records


def unused_id(db: Db) -> str:
    """An id is a letter, a digit and hex, so no prefix of it reads as an index, a message id or a
    word.
    """
    while True:
        session_id = (
            f"{random.choice('ghjknpqrstuvwxyz')}{random.randrange(10)}{random.getrandbits(24):06x}"
        )
        if not by_id_or_name(db, session_id):
            return session_id


def save(db: Db, record: StoredSession) -> None:
    session = record.session
    session.status, session.lent = record.status, record.lent
    row = (session.name, record.head, session.cwd, _RANKS[session.status], session.updated)
    try:
        db.execute(
            """INSERT INTO sessions (name, head, cwd, rank, updated, record, id, family)
               VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT (id) DO UPDATE
               SET name = ?1, head = ?2, cwd = ?3, rank = ?4, updated = ?5, record = ?6""",
            (*row, _RECORD.encode(record), session.id, record.family),
        )
    except apsw.ConstraintError:
        message = f"Another session is named {session.name}."
        raise OmniError("conflict", message, "Choose another name.") from None


def get(db: Db, session_id: str) -> StoredSession:
    for record in _select(db, "WHERE id = ?", session_id):
        return record
    raise OmniError("not_found", f"There is no session {session_id}.", _SEE_THE_LIST)


def by_id_or_name(db: Db, id_or_name: str) -> StoredSession | None:
    return next(iter(_select(db, "WHERE id = ?1 OR name = ?1", id_or_name)), None)


def find(db: Db, reference: str) -> StoredSession:
    """Finds a session by its id, its name or a unique prefix of its id."""
    if record := by_id_or_name(db, reference):
        return record
    matches = (
        _select(db, "WHERE id > ?1 AND id < ?1 || '~' LIMIT 6", reference) if reference else []
    )
    if len(matches) == 1:
        return matches[0]
    if matches:
        ids = ", ".join(record.session.id for record in matches)
        raise OmniError("usage", f"{reference} could be any of {ids}.", "Give more of the id.")
    rows: Iterable[Any] = db.execute(
        "SELECT id, name FROM sessions ORDER BY updated DESC LIMIT 1000"
    )
    close = difflib.get_close_matches(
        reference[:100], [word for row in rows for word in row if word], 1
    )
    hint = f"Did you mean {close[0]}?" if close else _SEE_THE_LIST
    raise OmniError("not_found", f"There is no session {reference[:100]}.", hint)


def newest_in(db: Db, cwd: str) -> StoredSession | None:
    rest = "WHERE cwd = ? AND +rank < ? ORDER BY updated DESC LIMIT 1"
    return next(iter(_select(db, rest, cwd, _RANKS["archived"])), None)


def listing(
    db: Db, archived: bool, cwd: str | None, limit: int | None, offset: int
) -> tuple[list[Session], int]:
    """Returns a page of sessions, and how many come after it."""
    where = "WHERE rank <= ?1 AND " + ("cwd = ?2" if cwd else "?2 IS NULL")
    values = (_RANKS["archived" if archived else "idle"], cwd or None)
    order = "ORDER BY rank, updated DESC LIMIT ?3 OFFSET ?4"
    page = _select(db, f"{where} {order}", *values, -1 if limit is None else limit, offset)
    more = 0
    if len(page) == limit:
        more = db.execute(f"SELECT count(*) FROM sessions {where}", values).get - offset - len(page)
    return [record.session for record in page], max(more, 0)


def in_family(db: Db, family: int) -> list[StoredSession]:
    return _select(db, "WHERE family = ?", family)


def needing_recovery(db: Db) -> list[str]:
    """Lists the sessions that were left with a turn, a job, or a queue that would start."""
    rows: Iterable[Any] = db.execute(
        """SELECT id FROM sessions WHERE rank IN (?, ?)
           UNION SELECT session FROM queue WHERE NOT held
           UNION SELECT session FROM jobs""",
        (_RANKS["waiting"], _RANKS["running"]),
    )
    return [session_id for (session_id,) in rows]


def current(db: Db, terminal: str, cwd: str) -> StoredSession | None:
    """Returns the session that a command in this terminal and directory means by default."""
    rest = "WHERE id = (SELECT session FROM current_sessions WHERE terminal = ? AND cwd = ?)"
    return next(iter(_select(db, rest, terminal, cwd)), None)


def make_current(db: Db, terminal: str, cwd: str, session_id: str) -> None:
    db.execute(
        """INSERT INTO current_sessions VALUES (?1, ?2, ?3)
           ON CONFLICT DO UPDATE SET session = ?3 WHERE session != ?3""",
        (terminal, cwd, session_id),
    )
