from msgspec import Struct

from omni_protocol.requests import Request
from omni_protocol.views import FileChange, Session


class FileReport(Struct, kw_only=True):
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


class Apply(Request[Merged], kw_only=True):
    """Merges the changes in a session's worktree into the original checkout, and moves it there.

    The session becomes current. A conflict is an error that changes nothing.
    """

    method = "apply"
    slow = True

    session: str | None = None
    replace: bool = False
    """First take back what its source and the source's forks changed after it was forked."""
    dry_run: bool = False
