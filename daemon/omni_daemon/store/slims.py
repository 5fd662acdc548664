"""A stored history's slims, and the originals of what their masks stand for."""

import sys
from collections.abc import Container, Iterator
from typing import Any

from omni_daemon.engines.tool_work import work_of
from omni_daemon.history.calibration import calibrated
from omni_daemon.history.context import derive
from omni_daemon.history.slimming import slim_of
from omni_daemon.store import chain
from omni_daemon.store.chain import Head, Node
from omni_daemon.store.database import Db
from omni_protocol.messages import Message, Note, Slim


def has_any(db: Db, head: Head) -> bool:
    return any(_slim_nodes(db, head))


def _slim_nodes(db: Db, head: Head) -> Iterator[Node]:
    of_family = "e.kind = 'slim' AND n.family = (SELECT family FROM nodes WHERE id = ?)"
    return _in_chain(db, head, of_family, head)


def carried_back(db: Db, whole: Head, head: Head) -> Note | None:
    """Returns the slim that the start of a history needs, to keep what later edits have masked.

    It is chosen anew, since the agent needs the work that was recent at that point.
    """
    masked: set[str] = set()
    for node in _slim_nodes(db, whole):
        match chain.get_entry(db, node.entry):
            case Note(slim=Slim(is_edit=True) as slim) if not chain.contains(db, head, node):
                masked.update(slim.masked, slim.edits, slim.folded)
    return choose(db, head, masked, is_edit=True) if masked else None


def choose(db: Db, head: Head, only: Container[str] | None = None, *, is_edit: bool) -> Note | None:
    """Returns the slim for what the last engine to speak would get of this history."""
    links = chain.entries_since_clear(db, head)
    messages = (item.entry for item in reversed(links) if isinstance(item.entry, Message))
    engine, model = next(((m.engine, m.model) for m in messages if m.engine), ("", None))
    context = derive(links, engine, sys.maxsize).messages
    return slim_of(context, work_of, calibrated(links, engine, model), only, is_edit=is_edit)


def originals(db: Db, head: Head, ref: str) -> list[Message]:
    """Returns the history's messages with this ref, and the results of their calls."""
    with_calls = "e.message_id BETWEEN ? AND ? AND e.calls != ''"
    nodes = _in_chain(db, head, with_calls, f"m{ref}", f"m{ref}~")
    return [message for node in nodes for message in _with_results(db, head, node)]


def _with_results(db: Db, head: Head, node: Node) -> Iterator[Message]:
    yield (first := chain.get_message(db, node.entry))
    call_ids = {call.id for call in first.calls}
    for index in range(node.count, node.count + len(first.calls)):
        later = chain.at_index(db, head, index)
        message = later and chain.get_message(db, later.entry)
        if message and message.result and message.result.call_id in call_ids:
            yield message


def _in_chain(db: Db, head: Head, condition: str, *values: Any) -> Iterator[Node]:
    """Starts from an index of the entries, so that the time does not grow with the history."""
    query = f"SELECT n.id FROM entries e CROSS JOIN nodes n ON n.entry = e.id WHERE {condition}"
    found: list[Any] = db.execute(query, values).fetchall()
    nodes = (chain.get_node(db, node_id) for (node_id,) in sorted(found, reverse=True))
    return (node for node in nodes if chain.contains(db, head, node))
