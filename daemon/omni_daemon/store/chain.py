"""Histories as chains of nodes that point to their parents, so that forks share their past.

A chain is named by its head node; None is the empty chain. Each node also has a `skip` pointer
to a farther ancestor, spaced as in a skew-binary list, which reaches any place in O(log n) hops.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from omni_daemon.engines.tool_summaries import unwrapped
from omni_daemon.history.context import ChainEntry
from omni_daemon.history.outline import ROLES, Row, row_of
from omni_daemon.store.codec import Codec
from omni_daemon.store.database import Db
from omni_protocol.messages import Entry, Message

Head = int | None

_ENTRY = Codec[Entry](Entry)


class Node(Struct, kw_only=True):
    """One place in a chain. An edit makes new nodes for the entries that follow it."""

    id: int
    parent: Head
    skip: Head
    depth: int
    count: int
    """How many messages the chain has up to and including this node."""
    entry: int
    intact: int
    """See `ChainEntry.intact`."""


def get_node(db: Db, node_id: int) -> Node:
    query = "SELECT parent, skip, depth, count, entry, intact FROM nodes WHERE id = ?"
    parent, skip, depth, count, entry, intact = db.execute(query, (node_id,)).get
    return Node(
        id=node_id, parent=parent, skip=skip, depth=depth, count=count, entry=entry, intact=intact
    )


def message_count(db: Db, head: Head) -> int:
    return get_node(db, head).count if head else 0


def get_entry(db: Db, key: int) -> Entry:
    return _ENTRY.decode(db.execute("SELECT body FROM entries WHERE id = ?", (key,)).get)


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
    body: msgspec.Raw


def pack(entry: Entry, row: Row | None = None) -> Packed:
    """`row` is the entry's, if the caller has made that already."""
    own_id, row = None, row or row_of(entry, 0)
    if isinstance(entry, Message):
        own_id = entry.id
        if row.calls and (plain := unwrapped(entry)):
            row.preview = row_of(plain, 0).preview
    body = msgspec.Raw(_ENTRY.encode(entry))
    return Packed(row=row, message_id=own_id, body=body)


def add_packed(db: Db, batch: Iterable[Packed]) -> list[Row]:
    """Stores the entries, and gives each one's row its key."""
    rows: list[Row] = []

    def values() -> Iterator[tuple[Any, ...]]:
        for key, packed in enumerate(batch, first):
            row, body = packed.row, memoryview(packed.body)
            row.key = key
            rows.append(row)
            about = row.kind, row.synthetic, row.tokens, row.calls, row.preview
            yield key, packed.message_id, *about, body

    first = _last_id(db, "entries") + 1
    db.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values())
    return rows


def add_entries(db: Db, entries: Iterable[Entry]) -> list[Row]:
    return add_packed(db, map(pack, entries))


def add_entry(db: Db, entry: Entry) -> Row:
    return add_entries(db, [entry])[0]


def _last_id(db: Db, table: str) -> int:
    """Returns the highest id that the table has ever had, so that none is used twice."""
    return db.execute("SELECT seq FROM sqlite_sequence WHERE name = ?", (table,)).get or 0


def extend(db: Db, head: Head, rows: Iterable[Row], family: int) -> Head:
    """Chains stored entries after `head`, and returns the new head."""
    # The ladder has the (id, depth) of each node that the head's skips reach, and then the head.
    ladder: list[tuple[int, int]] = db.execute(
        """WITH RECURSIVE up (id, depth, skip) AS (
               SELECT id, depth, skip FROM nodes WHERE id = ?
               UNION ALL SELECT n.id, n.depth, n.skip FROM nodes n JOIN up ON n.id = up.skip)
           SELECT id, depth FROM up""",
        (head,),
    ).fetchall()[::-1]  # type: ignore[assignment]
    depth, count = (ladder[-1][1] if head else 0), message_count(db, head)
    node_id = _last_id(db, "nodes")
    nodes: list[tuple[int | None, ...]] = []
    for row in rows:
        # Two skips of equal length merge into one longer skip, as in a skew-binary list.
        if len(ladder) > 2 and depth - ladder[-2][1] == ladder[-2][1] - ladder[-3][1]:
            del ladder[-2:]
        node_id += 1
        depth += 1
        if row.kind in ROLES:
            count += 1
        skip = ladder[-1][0] if ladder else None
        nodes.append((node_id, head, skip, depth, count, row.key, row.intact, family))
        ladder.append((node_id, depth))
        head = node_id
    db.executemany("INSERT INTO nodes VALUES (?, ?, ?, ?, ?, ?, ?, ?)", nodes)
    return head


def _earliest(db: Db, head: Head, column: Literal["depth", "count"], least: int) -> Node | None:
    """Returns the first node of the chain whose `column` is at least `least`."""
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
    """Returns the node of the message with this index, counting from 0."""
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
    """Builds a query that walks up from the head ?1, for as long as node `up` meets `go_on`."""
    return f"""
        WITH RECURSIVE up AS (
            SELECT id, parent, count, entry, intact FROM nodes WHERE id = ?1
            UNION ALL
            SELECT n.id, n.parent, n.count, n.entry, n.intact
            FROM up JOIN nodes n ON n.id = up.parent WHERE {go_on})
        SELECT {columns} FROM up CROSS JOIN entries e ON e.id = up.entry"""


def last_where(db: Db, head: Head, condition: str) -> Node | None:
    """Returns the last node whose entry `e` meets an SQL condition."""
    node_id = db.execute(f"{_walk('up.id')} WHERE {condition} LIMIT 1", (head,)).get
    return get_node(db, node_id) if node_id else None


def last_typed(db: Db, head: Head) -> Node | None:
    """Returns the last prompt that a user wrote."""
    return last_where(db, head, "e.kind = 'user' AND NOT e.synthetic")


def last_preview(db: Db, head: Head) -> str:
    query = f"{_walk('e.preview')} WHERE e.kind IN ('user', 'assistant') LIMIT 1"
    return db.execute(query, (head,)).get or ""


def context_key(db: Db, head: Head) -> Head:
    """Returns the last node that the model could get, so that trailing notes make no difference.

    Two histories with the same context key give the same context.
    """
    node = last_where(db, head, "e.kind NOT IN ('note', 'aside')")
    return node.id if node else None


def _chain_entries(rows: Sequence[Any]) -> list[ChainEntry]:
    return [
        ChainEntry(_ENTRY.decode(body), bool(intact), count)
        for body, intact, count in reversed(rows)
    ]


def entries_from(db: Db, head: Head, index: int) -> list[ChainEntry]:
    """Returns the chain from the message at `index` on. Index 0 gives the whole chain."""
    query = _walk("e.body, up.intact, up.count", "n.count > ?2 OR ?2 = 0")
    return _chain_entries(db.execute(query, (head, index)).fetchall())


def entries_since_clear(db: Db, head: Head) -> list[ChainEntry]:
    """Returns the chain from its last clear on, which is all that a context is derived from."""
    go_on = "(SELECT kind FROM entries WHERE id = up.entry) != 'clear'"
    return _chain_entries(
        db.execute(_walk("e.body, up.intact, up.count", go_on), (head,)).fetchall()
    )


def outline(db: Db, head: Head, index: int = 0) -> list[Row]:
    """Returns the same places as `entries_from`, without reading the entries' bodies."""
    columns = "e.id, e.kind, e.tokens, e.calls, e.preview, up.intact, e.synthetic"
    found: list[Any] = db.execute(
        _walk(columns, "n.count > ?2 OR ?2 = 0"), (head, index)
    ).fetchall()
    return [Row(*fields) for fields in reversed(found)]
