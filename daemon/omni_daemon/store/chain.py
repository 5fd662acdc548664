"""Histories as chains of nodes that point to their parents, so that forks share their past.

A chain is named by its head node; None is the empty chain. Each node also has a `skip` pointer
to a farther ancestor, spaced as in a skew-binary list, which reaches any place in O(log n) hops.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, starmap
from typing import Any, Literal

import msgspec
from msgspec import Struct

from omni_daemon.history.context import ChainEntry
from omni_daemon.history.outline import ROLES, Row, row_of
from omni_daemon.store.codec import Codec
from omni_daemon.store.database import Db
from omni_protocol.messages import Entry, Message

Head = int | None

_ENTRY = Codec[Entry](Entry)
_decode_entry = _ENTRY.decode
_NODES_AT_A_TIME = 100
_COLUMNS = "id, parent, skip, depth, count, entry, intact"


class Node(Struct):
    id: int
    parent: Head
    skip: Head
    depth: int
    count: int
    """How many messages the chain has up to and including this node."""
    entry: int
    intact: int


def get_node(db: Db, node_id: int) -> Node:
    return Node(*db.execute(f"SELECT {_COLUMNS} FROM nodes WHERE id = ?", (node_id,)).get)


def message_count(db: Db, head: Head) -> int:
    return get_node(db, head).count if head else 0


def get_entry(db: Db, key: int) -> Entry:
    return _decode_entry(db.execute("SELECT body FROM entries WHERE id = ?", (key,)).get)


def get_message(db: Db, key: int) -> Message:
    entry = get_entry(db, key)
    assert isinstance(entry, Message)
    return entry


def kind_of(db: Db, node: Node) -> str:
    kind: str = db.execute("SELECT kind FROM entries WHERE id = ?", (node.entry,)).get
    return kind


class Packed(Struct):
    """An entry that is ready to store, so that another process can do the encoding."""

    row: Row
    message_id: str | None
    synthetic: bool
    body: msgspec.Raw


def pack(entry: Entry) -> Packed:
    own_id, synthetic = (entry.id, entry.synthetic) if isinstance(entry, Message) else (None, False)
    body = msgspec.Raw(_ENTRY.encode(entry))
    return Packed(row_of(entry, 0), own_id, synthetic, body)


def add_packed(db: Db, packed: Packed) -> Row:
    row, body = packed.row, memoryview(packed.body)
    db.execute(
        "INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
        (packed.message_id, row.kind, packed.synthetic, row.tokens, row.calls, row.preview, body),
    )
    row.key = db.last_insert_rowid()
    return row


def add_entry(db: Db, entry: Entry) -> Row:
    return add_packed(db, pack(entry))


def extend(db: Db, head: Head, rows: Iterable[Row], family: int) -> Head:
    """Chains stored entries after `head`, and returns the new head."""
    # The head and all that its skip pointers reach, as (id, depth), the head last.
    ladder: list[tuple[int, int]] = db.execute(
        """WITH RECURSIVE up (id, depth, skip) AS (
               SELECT id, depth, skip FROM nodes WHERE id = ?
               UNION ALL SELECT n.id, n.depth, n.skip FROM nodes n JOIN up ON n.id = up.skip)
           SELECT id, depth FROM up""",
        (head,),
    ).fetchall()[::-1]  # type: ignore[assignment]
    depth, count = (ladder[-1][1] if head else 0), message_count(db, head)
    node_id = db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'nodes'").get or 0
    nodes: list[tuple[int | None, ...]] = []
    for row in rows:
        if len(ladder) > 2 and depth - ladder[-2][1] == ladder[-2][1] - ladder[-3][1]:
            del ladder[-2:]
        node_id, depth, count = node_id + 1, depth + 1, count + (row.kind in ROLES)
        skip = ladder[-1][0] if ladder else None
        nodes.append((node_id, head, skip, depth, count, row.key, row.intact, family))
        ladder.append((node_id, depth))
        head = node_id
    _insert_nodes(db, nodes)
    return head


def _insert_nodes(db: Db, nodes: list[tuple[int | None, ...]]) -> None:
    """Many to a statement, since starting one costs more than a row does."""
    for start in range(0, len(nodes), _NODES_AT_A_TIME):
        batch = nodes[start : start + _NODES_AT_A_TIME]
        places = ", ".join(["(?, ?, ?, ?, ?, ?, ?, ?)"] * len(batch))
        db.execute(f"INSERT OR FAIL INTO nodes VALUES {places}", [*chain.from_iterable(batch)])


def _earliest(db: Db, head: Head, column: Literal["depth", "count"], least: int) -> Node | None:
    """The first node of the chain at which `column` has reached `least`."""
    if not head or least < 1 or getattr(node := get_node(db, head), column) < least:
        return None
    while True:
        for hop in (node.skip, node.parent):
            if hop and getattr(above := get_node(db, hop), column) >= least:
                node = above
                break
        else:
            return node


def at_depth(db: Db, head: Head, depth: int) -> Node | None:
    """The chain's first node has depth 1."""
    return _earliest(db, head, "depth", depth)


def at_index(db: Db, head: Head, index: int) -> Node | None:
    return _earliest(db, head, "count", index + 1)


def contains(db: Db, head: Head, node: Node) -> bool:
    return at_depth(db, head, node.depth) == node


def with_id(db: Db, head: Head, message_id: str) -> Node | None:
    candidates = db.execute(
        "SELECT n.id FROM entries e JOIN nodes n ON n.entry = e.id WHERE e.message_id = ?",
        (message_id,),
    ).fetchall()
    nodes = (get_node(db, node_id) for (node_id,) in candidates)  # type: ignore[arg-type]
    return next((node for node in nodes if contains(db, head, node)), None)


def _walk(columns: str, go_on: str = "1") -> str:
    """A query over the chain of ?1 from its head upwards, while `go_on` holds for node `up`."""
    return f"""
        WITH RECURSIVE up AS (
            SELECT id, parent, count, entry, intact FROM nodes WHERE id = ?1
            UNION ALL
            SELECT n.id, n.parent, n.count, n.entry, n.intact
            FROM up JOIN nodes n ON n.id = up.parent WHERE {go_on})
        SELECT {columns} FROM up CROSS JOIN entries e ON e.id = up.entry"""


def last_where(db: Db, head: Head, condition: str) -> Node | None:
    """The last node whose entry `e` meets an SQL condition."""
    node_id = db.execute(f"{_walk('up.id')} WHERE {condition} LIMIT 1", (head,)).get
    return get_node(db, node_id) if node_id else None


def last_typed(db: Db, head: Head) -> Node | None:
    return last_where(db, head, "e.kind = 'user' AND NOT e.synthetic")


def last_preview(db: Db, head: Head) -> str:
    query = f"{_walk('e.preview')} WHERE e.kind IN ('user', 'assistant') LIMIT 1"
    return db.execute(query, (head,)).get or ""


def context_key(db: Db, head: Head) -> Head:
    """Equal for two chains that differ only in trailing notes, and so give the same context."""
    node = last_where(db, head, "e.kind NOT IN ('note', 'aside')")
    return node.id if node else None


def _links(rows: Sequence[Any]) -> list[ChainEntry]:
    return [
        ChainEntry(_decode_entry(body), bool(intact), count)
        for body, intact, count in reversed(rows)
    ]


def entries_from(db: Db, head: Head, index: int) -> list[ChainEntry]:
    """The chain from the message at `index` on. From 0, it is the whole chain."""
    query = _walk("e.body, up.intact, up.count", "n.count > ?2 OR ?2 = 0")
    return _links(db.execute(query, (head, index)).fetchall())


def entries_since_clear(db: Db, head: Head) -> list[ChainEntry]:
    go_on = "(SELECT kind FROM entries WHERE id = up.entry) != 'clear'"
    return _links(db.execute(_walk("e.body, up.intact, up.count", go_on), (head,)).fetchall())


def outline(db: Db, head: Head, index: int = 0) -> list[Row]:
    """As `entries_from`, without the bodies."""
    query = _walk("e.id, e.kind, e.tokens, e.calls, e.preview, up.intact", "n.count > ?2 OR ?2 = 0")
    return list(starmap(Row, db.execute(query, (head, index))))[::-1]
