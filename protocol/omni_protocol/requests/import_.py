from typing import Literal

from msgspec import Struct

from omni_protocol.errors import Problem
from omni_protocol.requests import Request
from omni_protocol.settings import Settings


class Imported(Struct, kw_only=True):
    """The outcome of importing one file."""

    file: str
    outcome: Literal["new", "updated", "forked", "unchanged", "removed", "own", "empty", "failed"]
    session: str | None = None
    added: int = 0
    """How many messages were added."""
    skipped: dict[str, int] = {}
    """How many of the file's records were left out, by reason."""
    notices: list[str] = []
    problem: Problem | None = None
    """Why the file has no session."""


class Weight(Struct):
    """The approximate size of a session's context, in tokens."""

    tokens: int
    heaviest_output: int


class ImportReport(Struct):
    files: list[Imported]
    weight: Weight | None = None
    """The size of the session that became current, if one did."""
    can_open: bool = False
    """Whether that session's engine has an interface of its own, for `omni open`."""


class Import(Request[ImportReport], kw_only=True):
    """Reads conversations into sessions. Progress comes as `activity` events.

    If one conversation is asked for, its session becomes current.
    """

    method = "session.import"
    slow = True

    files: tuple[str, ...] = ()
    """Each item is a path, or an engine's own id for a session."""
    last: bool = False
    all: bool = False
    again: bool = False
    """Make a new session even if the file was imported before, or its session was removed."""
    settings: Settings = Settings()
    """These apply to the sessions that the import creates."""
