from msgspec import Struct

from omni_protocol.requests import Request
from omni_protocol.requests.apply import FileReport
from omni_protocol.views import Session


class Stepped(Struct, kw_only=True):
    session: Session
    summary: str
    """What was undone or redone. It is empty in a dry run."""
    latest: int
    """The number of the session's newest revision."""
    files: FileReport | None = None
    notices: list[str] = []


class Undo(Request[Stepped], kw_only=True):
    """Steps back one revision, or goes to any revision."""

    method = "undo"

    session: str | None = None
    to: int | None = None
    files: bool = False
    """Restore the files too. A conflict or a missing snapshot is an error that changes nothing."""
    dry_run: bool = False
    latest: int | None = None
    """Refuse unless this is still the newest revision, as it was in a dry run."""


class Redo(Request[Stepped], kw_only=True):
    """Reverses the last undo."""

    method = "redo"

    session: str | None = None
    files: bool = True
    """Restore the files too, if the undo changed them."""
    dry_run: bool = False
    latest: int | None = None
