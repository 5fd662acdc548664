"""Finding where two histories of one family part."""

from omni_daemon.store import chain
from omni_daemon.store.chain import Head, Node
from omni_daemon.store.database import Db


def _shared_messages(db: Db, a: Head, b: Head) -> int:
    """Counts the messages up to the last node that both chains have, in O(log n) hops."""
    if not (a and b):
        return 0
    depth = min(chain.get_node(db, head).depth for head in (a, b))
    x, y = (chain.at_depth(db, head, depth) for head in (a, b))
    while x and y and x.id != y.id:
        # Nodes of equal depth skip equally far.
        above = (x.parent, y.parent) if x.skip == y.skip else (x.skip, y.skip)
        x, y = (chain.get_node(db, each) if each else None for each in above)
    return x.count if x and y else 0


def first_difference(db: Db, a: Head, b: Head) -> tuple[Node, Node] | None:
    """Returns the first two messages that differ, or None if one history only continues the other.

    A message can have a node of its own in each chain, so its id decides.
    """
    index = _shared_messages(db, a, b)
    while (x := chain.at_index(db, a, index)) and (y := chain.at_index(db, b, index)):
        if x.entry != y.entry and _id_of(db, x) != _id_of(db, y):
            return x, y
        index += 1
    return None


def _id_of(db: Db, node: Node) -> str:
    found: str = db.execute("SELECT message_id FROM entries WHERE id = ?", (node.entry,)).get
    return found
