from msgspec import Struct

from omni_protocol.requests import Request
from omni_protocol.requests.apply import FileReport
from omni_protocol.requests.send import Accepted, Seconds
from omni_protocol.settings import Settings
from omni_protocol.views import ShownMessage


class Rerun(Request[Accepted], kw_only=True):
    """Forks a session at a message, sends `text` there, and makes the fork current.

    If the message is a prompt, the fork has all that came before it, and the new prompt keeps its
    attachments. If it is a reply, the fork also has that reply and the results of its tool calls.
    """

    method = "rerun"
    effect = "starts a turn"

    session: str | None
    """It may end in `@REV`."""
    message: str
    text: str | None = None
    """None sends the prompt at `message` again as it was."""
    literal: bool = False
    replay: bool = False
    """Then send the source's later prompts again, one turn each. Undo takes all of them back.

    At a reply, with no `text`, it sends only those.
    """
    revision: int | None = None
    """Fork from the history of this revision instead of the current one."""
    settings: Settings = Settings()
    follow: bool = False
    key: str | None = None
    """An idempotency key, as in `Send`."""
    worktree: bool = False
    """Run the fork in a new git worktree that holds the files as they were at the message."""
    current_files: bool = False
    """With `worktree`, start from the files as they are now instead."""
    files: bool = False
    """Restore the directory's files, in place, to how they were at the message."""
    share: bool = False
    """Share the directory even if the source is running there."""
    timeout: Seconds | None = None


class RerunCheck(Struct):
    source: str
    collides: bool
    """The source is running in the fork's directory, so `Rerun` would refuse."""
    files: FileReport | None
    """What the rerun would do to the files, if it has `files` set."""
    turns: int = 1
    """How many turns the rerun would take."""


class CheckRerun(Request[RerunCheck], kw_only=True):
    """Reports what a rerun would do to the files. It fails if a snapshot for that is missing."""

    method = "rerun.check"
    effect = "reads"

    rerun: Rerun


class PrepareRerun(Request[ShownMessage], kw_only=True):
    """Checks a rerun, and returns the message that it forks at, with the text to edit.

    The fork's engine is started in advance, and waits for as long as this connection lasts.
    """

    method = "rerun.prepare"
    effect = "reads"

    session: str | None
    message: str
    settings: Settings = Settings()
    start_engine: bool = True
    """Set this to False if the fork will get a worktree or restored files."""
