"""The window that each engine last reported for each model, for when no engine is running."""

from collections.abc import Iterable
from typing import Any

from omni_daemon.store.codec import Codec
from omni_daemon.store.database import Db
from omni_protocol.views import Session, Window

_WINDOW = Codec[Window](Window)


def fill_in(db: Db, sessions: list[Session]) -> None:
    """Gives sessions whose engine has not been asked what it last told another session."""
    if not sessions:
        return
    rows: Iterable[Any] = db.execute("SELECT engine, model, body FROM windows")
    known = {(engine, model): body for engine, model, body in rows}
    for session in sessions:
        if body := known.get((session.engine, session.model or "")):
            session.reported_window = _WINDOW.decode(body)


def remember(db: Db, session: Session, window: Window) -> None:
    """The session keeps its own copy, since its environment may have chosen the model."""
    session.reported_window, session.window = window, window.compacts_at or window.tokens
    row = (session.engine, session.model or "", _WINDOW.encode(window))
    db.execute("INSERT OR REPLACE INTO windows VALUES (?, ?, ?)", row)
