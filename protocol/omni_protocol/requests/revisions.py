from msgspec import Struct

from omni_protocol.requests import Request
from omni_protocol.views import Revision, Session


class Stepped(Struct):
    session: Session
    summary: str


class Undo(Request[Stepped]):
    """Steps back one revision, or goes to any revision."""

    method = "undo"

    session: str | None = None
    to: int | None = None


class Redo(Request[Stepped]):
    """Takes back the last undo."""

    method = "redo"

    session: str | None = None


class Log(Request[list[Revision]]):
    """Every revision, newest first."""

    method = "log"
    effect = "reads"

    session: str | None = None
