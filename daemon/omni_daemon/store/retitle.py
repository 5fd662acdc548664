"""A part of the step to format 3: giving imported sessions the titles that they would get now."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import apsw

from omni_daemon.history.conversation import TITLE_WIDTH, title_from, typed_texts
from omni_daemon.history.instructions import without_instructions
from omni_daemon.store.codec import Codec
from omni_protocol.messages import Entry, first_line

_ENTRY = Codec[Entry](Entry)


def retitle(db: apsw.Connection) -> None:
    """Earlier formats took a prompt's first line. A title that an engine gave is kept."""
    imported: list[Any] = db.execute(
        """SELECT id, head, CAST(record AS TEXT) ->> '$.session.title' FROM sessions
           WHERE id IN (SELECT session FROM origins) AND json_valid(CAST(record AS TEXT))"""
    ).fetchall()
    for session_id, head, old in imported:
        # A damaged entry must not keep the store from opening.
        with suppress(apsw.CorruptError):
            keys = _prompt_keys(db, head)
            openings = (first_line(text, TITLE_WIDTH) for text in typed_texts(_entries(db, keys)))
            if (not old or old in openings) and (new := title_from(_entries(db, keys))):
                db.execute(
                    """UPDATE sessions SET record = CAST(
                       json_set(CAST(record AS TEXT), '$.session.title', ?) AS BLOB)
                       WHERE id = ?""",
                    (new, session_id),
                )


def _prompt_keys(db: apsw.Connection, head: int | None) -> list[int]:
    rows: Iterable[Any] = db.execute(
        """WITH RECURSIVE up AS (
               SELECT parent, depth, entry FROM nodes WHERE id = ? UNION ALL
               SELECT n.parent, n.depth, n.entry FROM up JOIN nodes n ON n.id = up.parent)
           SELECT e.id FROM up CROSS JOIN entries e ON e.id = up.entry
           WHERE e.kind = 'user' AND NOT e.synthetic ORDER BY depth""",
        (head,),
    )
    return [key for (key,) in rows]


def _entries(db: apsw.Connection, keys: list[int]) -> Iterator[Entry]:
    for key in keys:
        body = db.execute("SELECT body FROM entries WHERE id = ?", (key,)).get
        yield without_instructions(_ENTRY.decode(body))
