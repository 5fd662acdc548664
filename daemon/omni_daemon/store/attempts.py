"""What a race asks of each attempt, and how the attempt ended."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.store.codec import Codec
from omni_daemon.store.database import Db
from omni_daemon.store.writer import Writer
from omni_protocol.outcomes import combined
from omni_protocol.views import Outcome


class StoredAttempt(Struct, kw_only=True):
    check: str | None
    """The shell command that judges it."""
    started_in: str | None = None
    """The directory of the command that started the race."""
    outcome: Outcome | None = None
    """All its turns so far, as one."""
    seconds: float = 0
    """The time from its start to the end of that outcome."""
    revision: int | None = None
    """The revision that the outcome belongs to."""
    is_over: bool = False
    """It has finished its task, so later turns of its session are no part of the race."""


_ATTEMPT = Codec[StoredAttempt](StoredAttempt)


def get(db: Db, session_id: str) -> StoredAttempt | None:
    body = db.execute("SELECT body FROM attempts WHERE session = ?", (session_id,)).get
    return _ATTEMPT.decode(body) if body else None


def save(db: Db, session_id: str, attempt: StoredAttempt) -> None:
    row = (session_id, _ATTEMPT.encode(attempt))
    db.execute("INSERT OR REPLACE INTO attempts VALUES (?, ?)", row)


def started_in(db: Db, folder: str | None) -> Iterator[str]:
    """Yields the ids of the attempts that were started from a directory."""
    rows: Iterable[Any] = db.execute("SELECT session, body FROM attempts")
    return (session for session, body in rows if _ATTEMPT.decode(body).started_in == folder)


def pending_check(db: Db, session_id: str) -> str | None:
    attempt = get(db, session_id)
    return attempt.check if attempt and not attempt.is_over else None


def add_turn(writer: Writer, outcome: Outcome, *, is_last: bool) -> None:
    """Does nothing unless the session is an attempt that is still at its task."""
    if (attempt := get(writer.db, writer.id)) and not attempt.is_over:
        attempt = replace(
            attempt,
            outcome=combined(attempt.outcome, outcome),
            seconds=time.time() - writer.session.created,
            revision=writer.record.position,
            is_over=is_last and outcome.status == "idle",
        )
        save(writer.db, writer.id, attempt)
