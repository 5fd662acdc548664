from msgspec import Struct

from omni_protocol.requests import Request
from omni_protocol.requests.apply import FileReport
from omni_protocol.requests.send import Accepted, Seconds
from omni_protocol.settings import Settings
from omni_protocol.views import ShownMessage


class Rerun(Request[Accepted], kw_only=True):
    """Forks at a message, sends `text` there, and makes the fork current.

    A user message as anchor carries all before it, and hands on its attachments. A reply
    carries itself too, and the results of its calls.
    """

    method = "rerun"
    effect = "starts a turn"

    session: str | None
    message: str
    text: str | None = None
    """None sends a user message again as it was."""
    literal: bool = False
    revision: int | None = None
    """Fork from the history of this revision instead of the current one."""
    settings: Settings = Settings()
    follow: bool = False
    key: str | None = None
    worktree: bool = False
    """Run the fork in a new git worktree that holds the files as they were at the message."""
    current_files: bool = False
    """With `worktree`: hold the files as they are now instead."""
    files: bool = False
    """Take the files back in place."""
    share: bool = False
    """Share the directory even if the source is running there."""
    timeout: Seconds | None = None


class RerunCheck(Struct):
    source: str
    collides: bool
    """The source is running in the fork's directory, so `Rerun` would refuse."""
    files: FileReport | None
    """What `files` would do."""


class CheckRerun(Request[RerunCheck], kw_only=True):
    """What a rerun would mean for the files. It fails if the rerun's snapshots are missing."""

    method = "rerun.check"
    effect = "reads"

    rerun: Rerun


class PrepareRerun(Request[ShownMessage], kw_only=True):
    """Checks a rerun and returns its anchor, with the text to edit.

    The fork's engine is started ahead, for as long as this connection lasts.
    """

    method = "rerun.prepare"
    effect = "reads"

    session: str | None
    message: str
    settings: Settings = Settings()
    start_engine: bool = True
    """False if the fork will not work on the files as they are."""
