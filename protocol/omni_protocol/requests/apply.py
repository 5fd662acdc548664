from msgspec import Struct

from omni_protocol.requests import Request
from omni_protocol.views import FileChange, Session


class FileReport(Struct, kw_only=True):
    """What an operation did to a checkout's files, or would do."""

    root: str
    changes: list[FileChange]
    skipped: list[str]
    """These files stay as they are, because they are ignored or are in no snapshot."""
    spans_commits: bool
    """Commits were made between the two snapshots. They are neither undone nor copied."""
    notices: list[str] = []
    """These say what omni does to keep the last copy of a file, and where that copy is."""


class Merged(Struct):
    session: Session
    files: FileReport
    others: list[str]
    """The ids of the other attempts of the same race that still have worktrees."""
    notices: list[str] = []


class Apply(Request[Merged], kw_only=True):
    """Merges the changes in a session's worktree into the original checkout, and moves it there.

    The session becomes current. A conflict is an error that changes nothing.
    The other attempts of its race are stopped.
    """

    method = "apply"
    slow = True

    session: str | None = None
    replace: bool = False
    """First undo what the session's source, and the source's forks, changed after the fork."""
    dry_run: bool = False
