"""Whether a history has been slimmed, and the originals of what its masks stand for."""

from collections.abc import Iterator
from typing import Any

from omni_daemon.store import chain
from omni_daemon.store.chain import Head, Node
from omni_daemon.store.database import Db
from omni_protocol.messages import Message


def has_any(db: Db, head: Head) -> bool:
    of_family = "e.kind = 'slim' AND n.family = (SELECT family FROM nodes WHERE id = ?)"
    return any(_in_chain(db, head, of_family, head))


def originals(db: Db, head: Head, ref: str) -> list[Message]:
    """Returns the history's messages that have this ref. Two rarely share one."""
    with_calls = "e.message_id BETWEEN ? AND ? AND e.calls != ''"
    nodes = _in_chain(db, head, with_calls, f"m{ref}", f"m{ref}~")
    return [chain.get_message(db, node.entry) for node in nodes]


def _in_chain(db: Db, head: Head, condition: str, *values: Any) -> Iterator[Node]:
    """Starts from an index of the entries, so that the time does not grow with the history."""
    query = f"SELECT n.id FROM entries e CROSS JOIN nodes n ON n.entry = e.id WHERE {condition}"
    found: list[Any] = db.execute(query, values).fetchall()
    nodes = (chain.get_node(db, node_id) for (node_id,) in sorted(found, reverse=True))
    return (node for node in nodes if chain.contains(db, head, node))
