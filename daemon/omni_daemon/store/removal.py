"""Deleting a session, and whatever only it could reach."""

from collections.abc import Iterable
from typing import Any

from omni_daemon.store.database import Db
from omni_daemon.store.records import Record


def remove(db: Db, record: Record) -> None:
    db.execute("DELETE FROM sessions WHERE id = ?", (record.session.id,))
    freed: Iterable[Any] = db.execute(
        """WITH RECURSIVE reached (id) AS (
               SELECT r.head FROM sessions s JOIN revisions r ON r.session = s.id
               WHERE s.family = ?1
               UNION SELECT n.parent FROM reached JOIN nodes n USING (id))
           DELETE FROM nodes
           WHERE family = ?1 AND id NOT IN (SELECT id FROM reached WHERE id IS NOT NULL)
           RETURNING entry""",
        (record.family,),
    ).fetchall()
    db.executemany(
        "DELETE FROM entries WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM nodes WHERE entry = ?1)",
        set(freed),
    )
