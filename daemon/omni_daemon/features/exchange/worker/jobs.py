"""What the daemon and its worker say to each other, one JSON line at a time."""

from msgspec import Raw, Struct

from omni_daemon.formats.omni import About, Log
from omni_daemon.store.imports import EntryDigest
from omni_protocol.errors import Problem
from omni_protocol.requests.export import Format


class Reading(Struct, kw_only=True):
    """All that a file holds but its entries."""

    key: str
    """The same for every version and copy of one conversation."""
    about: About
    digests: list[EntryDigest]
    has_ids: bool = True
    log: Log | None = None
    skipped: dict[str, int] = {}
    warnings: list[str] = []


class Read(Struct, tag=True):
    """Gives a `Reading`, or null if the file has no conversation, and keeps the entries."""

    path: bytes
    kind: str | None
    """The engine that wrote it, if that is known."""


class Fetch(Struct, tag=True):
    """Gives the first few of these entries as `Packed`."""

    places: list[int]


class Write(Struct, tag=True):
    """Exports a session to a file, and gives the notices."""

    session: str
    format: Format
    revisions: bool
    path: bytes


Job = Read | Fetch | Write


class Reply(Struct):
    result: Raw = Raw(b"null")
    problem: Problem | None = None
