"""Requests that wait for a person's approval, and what became of them."""

import os
from collections.abc import Iterable
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from omni_daemon.store.database import Db
from omni_daemon.store.writer import Transaction
from omni_protocol.events import InboxAdded, InboxResolved
from omni_protocol.requests.inbox import Approval
from omni_protocol.views import InboxItem

Resolution = Literal["allowed", "denied", "withdrawn"]

_decode_item = msgspec.json.Decoder(InboxItem).decode


class StoredRequest(Struct):
    """All that is needed to carry a request out later, except the environment."""

    asker: str
    method: str
    params: Raw


def unused_id(db: Db) -> str:
    while get(db, approval_id := "a" + os.urandom(4).hex()):
        pass
    return approval_id


def add(transaction: Transaction, key: str, item: InboxItem, request: StoredRequest) -> None:
    transaction.db.execute(
        "INSERT INTO approvals VALUES (?, ?, ?, 'pending', NULL, NULL, ?, ?)",
        (item.id, key, item.session, msgspec.json.encode(item), msgspec.json.encode(request)),
    )
    transaction.events.append(InboxAdded(item.session or "", item))


def get(db: Db, approval_id: str) -> Approval | None:
    query = "SELECT status, started, reason, item FROM approvals WHERE id = ?"
    if not (row := db.execute(query, (approval_id,)).get):
        return None
    status, started, reason, item = row
    return Approval(
        id=approval_id,
        status=status,
        session=started,
        reason=reason,
        item=_decode_item(item) if item else None,
    )


def with_key(db: Db, key: str) -> Approval | None:
    """Finds the approval that was made for this idempotency key."""
    found = db.execute("SELECT id FROM approvals WHERE key = ?", (key,)).get
    return get(db, found) if found else None


def request_of(db: Db, approval_id: str) -> StoredRequest:
    body = db.execute("SELECT parked FROM approvals WHERE id = ?", (approval_id,)).get
    return msgspec.json.decode(body, type=StoredRequest)


def pending(db: Db) -> list[InboxItem]:
    """Returns the requests that still wait, oldest first."""
    query = "SELECT item FROM approvals WHERE status = 'pending' ORDER BY +rowid"
    rows: Iterable[Any] = db.execute(query)
    return [_decode_item(item) for (item,) in rows]


def count_pending(db: Db) -> int:
    count: int = db.execute("SELECT count(*) FROM approvals WHERE status = 'pending'").get
    return count


def resolve(
    transaction: Transaction,
    item: InboxItem,
    resolution: Resolution,
    started: str | None = None,
    reason: str | None = None,
) -> None:
    """Records the verdict and forgets the request. `started` is the session that it went to."""
    transaction.db.execute(
        """UPDATE approvals SET status = ?, started = ?, reason = ?, item = NULL, parked = NULL
           WHERE id = ?""",
        ("approved" if resolution == "allowed" else "denied", started, reason, item.id),
    )
    transaction.events.append(InboxResolved(item.session or "", item.id, resolution))


def withdraw_about(transaction: Transaction, session_id: str) -> None:
    for item in pending(transaction.db):
        if item.session == session_id:
            resolve(transaction, item, "withdrawn", reason=f"Session {session_id} was removed.")
