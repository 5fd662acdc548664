"""Deleting a session from the store, with the entries that no other session shares."""

from collections.abc import Iterable
from typing import Any

from omni_daemon.features.redact import files
from omni_daemon.store import search_index
from omni_daemon.store.database import Db
from omni_daemon.store.sessions import StoredSession


def remove(db: Db, record: StoredSession) -> None:
    """The indexer must be paused while this runs."""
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
    is_shared = "SELECT 1 FROM nodes WHERE entry = ? LIMIT 1"
    keys = [key for (key,) in set(freed) if not db.execute(is_shared, (key,)).get]
    search_index.forget(db, keys)
    db.executemany("DELETE FROM entries WHERE id = ?", zip(keys))
    files.delete_backups_of(db.filename, record.session.id)
