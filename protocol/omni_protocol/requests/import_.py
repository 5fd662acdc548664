from typing import Literal

from msgspec import Struct

from omni_protocol.errors import Problem
from omni_protocol.requests import Request
from omni_protocol.settings import Settings


class Imported(Struct, kw_only=True):
    """What became of one file."""

    file: str
    outcome: Literal["new", "updated", "unchanged", "removed", "own", "empty", "failed"]
    session: str | None = None
    added: int = 0
    """How many messages."""
    skipped: dict[str, int] = {}
    """How many of the file's records were left out, by reason."""
    notices: list[str] = []
    problem: Problem | None = None
    """Why there is no session."""


class Weight(Struct):
    """The approximate size of a session's context, in tokens."""

    tokens: int
    heaviest_output: int


class ImportReport(Struct):
    files: list[Imported]
    weight: Weight | None = None
    """Of the session that became current."""


class Import(Request[ImportReport], kw_only=True):
    """Reads conversations into sessions. Progress comes as `activity` events.

    If one conversation is asked for, its session becomes current.
    """

    method = "session.import"
    slow = True

    files: tuple[str, ...] = ()
    """Paths, or the engines' own session ids."""
    last: bool = False
    all: bool = False
    again: bool = False
    """Make a new session even of what was imported or removed before."""
    settings: Settings = Settings()
    """For new sessions."""
