from msgspec import Struct

from omni_protocol.requests import Request
from omni_protocol.settings import Settings


class Taken(Struct, kw_only=True):
    session: str
    engine: str
    """The engine whose own session it is."""
    program: str
    """That engine's name in a sentence."""
    title: str
    file: str
    open_in: int | None = None
    """The id of a process of that engine which seems to have the file open still."""
    notices: list[str]


class TakeNative(Request[Taken], kw_only=True):
    """Imports the newest session that an engine's own interface has for this directory.

    Its turns become a fork if they do not follow from the session that omni has of it.
    """

    method = "native.take"
    slow = True

    engine: str | None = None
    """Look only at this engine's sessions."""
    file: str | None = None
    """Take this one, from `OfferNative`, and not the newest."""
    settings: Settings = Settings()
    """These apply if a session is created."""


class Offered(Struct, kw_only=True):
    file: str
    program: str
    title: str
    updated: float


class Offer(Struct):
    sessions: list[Offered] = []
    """The newest come first."""
    more: int = 0
    """How many older session files there are."""


class OfferNative(Request[Offer], kw_only=True):
    """Lists the engines' own sessions of a directory in which omni has none.

    It does so once for each directory, and imports nothing.
    """

    method = "native.offer"
    slow = True


class Left(Struct, kw_only=True):
    session: str
    cwd: str
    file: str
    resume: list[str]
    """The command that resumes the copy, in `cwd`."""
    resume_newest: list[str]
    """A command that does so while the copy is the newest session there."""
    notices: list[str]


class LeaveNative(Request[Left], kw_only=True):
    """Writes a session's context as the newest session of an engine's own interface.

    Turns that are taken there come back to the session.
    """

    method = "native.leave"
    slow = True

    session: str | None = None
    """It may end in `@REV`."""
    engine: str | None = None
    """The default is the session's own."""
    model: str | None = None
    replaces: Taken | None = None
    """If this is still open in its engine, the copy is made the newest again when that quits."""
