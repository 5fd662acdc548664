from msgspec import Struct

from omni_protocol.requests import Request
from omni_protocol.requests.apply import FileReport
from omni_protocol.views import Session


class Stepped(Struct, kw_only=True):
    session: Session
    summary: str
    """Empty in a dry run."""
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
    """Take the files along. A conflict or a missing snapshot is an error that changes nothing."""
    dry_run: bool = False
    latest: int | None = None
    """Refuse unless this is still the newest revision, as it was in a dry run."""


class Redo(Request[Stepped], kw_only=True):
    """Takes back the last undo."""

    method = "redo"

    session: str | None = None
    files: bool = True
    """Bring the files back too, if the undo took them."""
    dry_run: bool = False
    latest: int | None = None
