"""The text that a user has typed for a session and not sent yet, and the files that go with it."""

from collections.abc import Iterable
from typing import Any

import msgspec

from omni_daemon.store.database import Db
from omni_protocol.messages import Attachment, Text


def get(db: Db, session_id: str) -> str:
    return db.execute("SELECT text FROM drafts WHERE session = ?", (session_id,)).get or ""


def save(db: Db, session_id: str, text: str) -> None:
    db.execute("INSERT OR REPLACE INTO drafts VALUES (?, ?)", (session_id, text))


def _column(db: Db, session_id: str, name: str) -> list[Any]:
    query = f"SELECT {name} FROM draft_attachments WHERE session = ? ORDER BY rowid"
    return [value for (value,) in db.execute(query, (session_id,))]


def attachment_names(db: Db, session_id: str) -> list[str]:
    return _column(db, session_id, "name")


def attachments(db: Db, session_id: str) -> list[Attachment | Text]:
    decoder = msgspec.json.Decoder(Attachment | Text)
    return list(map(decoder.decode, _column(db, session_id, "part")))


def attach(db: Db, session_id: str, parts: Iterable[Attachment | Text]) -> None:
    rows = ((session_id, part.name or "attachment", msgspec.json.encode(part)) for part in parts)
    db.executemany("INSERT INTO draft_attachments VALUES (?, ?, ?)", rows)


def keep_attachments(db: Db, session_id: str, count: int) -> None:
    surplus = _column(db, session_id, "rowid")[count:]
    db.executemany("DELETE FROM draft_attachments WHERE rowid = ?", zip(surplus))
