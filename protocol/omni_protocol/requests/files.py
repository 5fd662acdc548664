from msgspec import Struct

from omni_protocol.requests import Request
from omni_protocol.views import FileChange, Session, ShownMessage


class FileReport(Struct):
    """What an operation did to a checkout, or would do."""

    root: str
    changes: list[FileChange]
    skipped: list[str]
    """Files that stay as they are, because they are ignored or in no snapshot."""
    spans_commits: bool
    """Commits were made in between. They are neither undone nor copied."""
    notices: list[str] = []
    """What omni does to keep the last copy of a file, and where that is."""


class Merged(Struct):
    session: Session
    files: FileReport
    others: list[str]
    """The attempts that were started with it and are still in worktrees."""
    notices: list[str] = []


class Apply(Request[Merged]):
    """Merges the changes in a session's worktree into the original checkout, and moves it there.

    The session becomes current. A conflict is an error that changes nothing.
    """

    method = "apply"
    slow = True

    session: str | None = None
    replace: bool = False
    """First take back what its source and the source's forks changed after it was forked."""
    dry_run: bool = False


class Side(Struct):
    session: Session
    messages: list[ShownMessage]
    """Those after the shared ones, in brief."""


class Comparison(Struct):
    shared: int
    """How many messages the two begin with in common."""
    a: Side
    b: Side
    files: list[FileChange] | None
    """From A to B. None if they cannot be compared, and `notices` says why."""
    patch: str = ""
    notices: list[str] = []


class Compare(Request[Comparison]):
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
