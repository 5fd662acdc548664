from msgspec import Struct

from omni_protocol.differences import Difference
from omni_protocol.requests import Request
from omni_protocol.views import FileChange, Session, ShownMessage


class Side(Struct):
    session: Session
    messages: list[ShownMessage]
    """The messages that follow the shared ones, in brief."""
    revision: int | None = None
    """The revision that was named, if any."""


class Comparison(Struct, kw_only=True):
    shared: int
    """How many messages the two sessions have in common at the start."""
    a: Side
    b: Side
    files: list[FileChange] | None
    """The changes from A's files to B's. If this is None, `notices` says why."""
    differences: list[Difference] | None = None
    """The changes from A's messages to B's.

    They are given if a revision was named, if `words` was set, or if the two have a message in
    common after they part.
    """
    patch: str = ""
    notices: list[str] = []


class Compare(Request[Comparison], kw_only=True):
    """Shows where two conversations diverge, and how their files differ.

    A session's files are those in its worktree, or else those that its last turn left.
    A and B may end in `@REV`. A revision's files are those that the last turn up to it left.
    """

    method = "diff"
    effect = "reads"
    slow = True

    a: str | None
    """None means the session that B was forked from.

    If B alone names a revision, that is compared with its session as it is now.
    """
    b: str | None = None
    patch: bool = True
    words: bool = False
    """Pair the messages and mark the changed words, whatever the two have in common."""
    only_differences: bool = False
    """If there are `differences`, leave out the messages of the two sides."""
    full: bool = False
    """Shorten nothing in `differences`, and keep every unchanged line of a changed message."""
