"""From what a user calls a message to its place, and from there to a fork's boundary."""

import re

from omni_daemon.history.outline import ROLES
from omni_daemon.store import chain
from omni_daemon.store.chain import Head, Node
from omni_daemon.store.database import Db
from omni_protocol.errors import OmniError

INDEX = re.compile(r"-?[0-9]{1,18}")


def locate(db: Db, session_id: str, head: Head, reference: str) -> Node:
    count = chain.message_count(db, head)
    if INDEX.fullmatch(reference):
        index = int(reference)
        node = chain.at_index(db, head, index if index >= 0 else count + index)
    elif reference == "last-user":
        node = chain.last_typed(db, head)
    else:
        node = chain.with_id(db, head, reference)
    if node is None:
        held = f"its messages are 0 to {count - 1}" if count else "it is empty"
        message = f"Session {session_id} has no message {reference}: {held}."
        raise OmniError("not_found", message, f"`omni show {session_id}` lists them.")
    return node


def boundary(db: Db, head: Head, anchor: Node) -> Head:
    """What a fork at `anchor` carries. It never ends between a call and a result that exists."""
    if chain.kind_of(db, anchor) == "user":
        return anchor.parent
    end, depth = anchor.id, anchor.depth
    while node := chain.at_depth(db, head, depth := depth + 1):
        kind = chain.kind_of(db, node)
        if kind == "tool":
            end = node.id
        elif kind in (*ROLES, "clear", "compaction"):
            break
    return end
