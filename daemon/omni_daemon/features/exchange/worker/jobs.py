"""The jobs that the daemon gives its worker, and the replies. Each is one line of JSON."""

from msgspec import Raw, Struct

from omni_daemon.formats.omni import About, Log
from omni_daemon.history.charges import Charge
from omni_daemon.history.tokens import NEUTRAL, Scale
from omni_daemon.store.imports import EntryDigest
from omni_protocol.errors import Problem
from omni_protocol.requests.export import Format


class Reading(Struct, kw_only=True):
    """Everything that was read from a file, except the entries themselves."""

    key: str
    """This is the same for every version and copy of one conversation."""
    about: About
    digests: list[EntryDigest]
    has_ids: bool = True
    log: Log | None = None
    skipped: dict[str, int] = {}
    warnings: list[str] = []
    charges: list[Charge] = []


class Read(Struct, tag=True):
    """Returns a `Reading`, or null if there is no conversation. The worker keeps the entries."""

    path: bytes
    kind: str | None
    """The kind of engine that wrote the file, if that is known."""


class Fetch(Struct, tag=True):
    """Returns as many of these entries as fit in one batch, each as a `Packed`."""

    indexes: list[int]


class Write(Struct, tag=True):
    """Exports a session to a file, and returns the notices."""

    session: str
    format: Format
    revisions: bool
    path: bytes
    scale: Scale = NEUTRAL
    """How the session's model counts tokens."""
    revision: int | None = None
    """The revision whose history is written. None means the current one."""


Job = Read | Fetch | Write


class Reply(Struct):
    result: Raw = Raw(b"null")
    problem: Problem | None = None
