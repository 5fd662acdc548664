from msgspec import Struct

from omni_protocol.requests import Request
from omni_protocol.views import FileChange, Session, ShownMessage


class Side(Struct):
    session: Session
    messages: list[ShownMessage]
    """The messages that follow the shared ones, in brief."""


class Comparison(Struct, kw_only=True):
    shared: int
    """How many messages the two sessions have in common at the start."""
    a: Side
    b: Side
    files: list[FileChange] | None
    """The changes from A's files to B's. If this is None, `notices` says why."""
    patch: str = ""
    notices: list[str] = []


class Compare(Request[Comparison], kw_only=True):
    """Shows where two conversations diverge, and how their files differ.

    A session's files are those in its worktree, or else those that its last turn left.
    """

    method = "diff"
    effect = "reads"
    slow = True

    a: str | None
    """None means the session that B was forked from."""
    b: str | None = None
    patch: bool = True
