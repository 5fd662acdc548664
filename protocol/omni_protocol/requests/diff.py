from msgspec import Struct

from omni_protocol.requests import Request
from omni_protocol.views import FileChange, Session, ShownMessage


class Side(Struct):
    session: Session
    messages: list[ShownMessage]
    """Those after the shared ones, in brief."""


class Comparison(Struct, kw_only=True):
    shared: int
    """How many messages the two begin with in common."""
    a: Side
    b: Side
    files: list[FileChange] | None
    """From A to B. None if they cannot be compared, and `notices` says why."""
    patch: str = ""
    notices: list[str] = []


class Compare(Request[Comparison], kw_only=True):
    """Where two conversations part, and how their files differ.

    A session's files are those in its worktree, or else those that its last turn left.
    """

    method = "diff"
    effect = "reads"
    slow = True

    a: str | None
    """None for the session that B was forked from."""
    b: str | None = None
    patch: bool = True
