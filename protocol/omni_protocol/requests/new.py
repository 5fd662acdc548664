from msgspec import Struct

from omni_protocol.errors import Problem
from omni_protocol.requests import Request
from omni_protocol.settings import Settings
from omni_protocol.views import Session


class Settled(Struct):
    """A session with its settings resolved, and what to know before sending to it."""

    session: Session
    notices: list[str]
    """These report, for example, an inherited setting that fell back to another value."""
    account: str | None = None
    """The account that pays for the session's turns, if the engine can tell."""
    untrusted: Problem | None = None
    """The problem that a send would be refused with until the folder is trusted."""


class New(Request[Settled], kw_only=True):
    """Makes an empty session, and makes it current."""

    method = "session.new"

    settings: Settings = Settings()
