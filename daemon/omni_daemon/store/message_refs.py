"""Finding the message that a user names, and the point at which a fork from it starts."""

import re

from omni_daemon.history.outline import ROLES
from omni_daemon.history.ranges import is_range
from omni_daemon.store import chain
from omni_daemon.store.chain import Head, Node
from omni_daemon.store.database import Db
from omni_protocol.errors import OmniError
from omni_protocol.hints import Hint, Suggestion

INDEX = re.compile(r"-?[0-9]{1,18}")


def locate(db: Db, session_id: str, head: Head, reference: str) -> Node:
    """`reference` is an index, a negative index, a message id or `last-user`."""
    count = chain.message_count(db, head)
    if INDEX.fullmatch(reference):
        index = int(reference)
        node = chain.at_index(db, head, index if index >= 0 else count + index)
    elif reference == "last-user":
        node = chain.last_typed(db, head)
    elif is_range(reference):
        message = f"{reference} is a range, and this takes one message."
        raise OmniError("usage", message, "Give one index.")
    else:
        node = chain.with_id(db, head, reference)
    if node is None:
        held = f"its messages are 0 to {count - 1}" if count else "it is empty"
        message = f"Session {session_id} has no message {reference}: {held}."
        raise OmniError("not_found", message, Hint(Suggestion("show", session_id), " lists them."))
    return node


def boundary(db: Db, head: Head, anchor: Node) -> Head:
    """Returns the head of the history that a fork at `anchor` starts with.

    A prompt is left out, since the fork sends it again. A reply keeps its tool results.
    """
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
