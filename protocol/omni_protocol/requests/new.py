from msgspec import Struct

from omni_protocol.errors import Problem
from omni_protocol.requests import Request
from omni_protocol.settings import Settings
from omni_protocol.views import Session


class Settled(Struct):
    session: Session
    notices: list[str]
    """Settings that had to give way, and the like."""
    account: str | None = None
    """Who pays for its turns, where the engine can tell."""
    untrusted: Problem | None = None
    """What a send would be refused with, until the folder is trusted."""


class New(Request[Settled], kw_only=True):
    """Makes an empty session, and makes it current."""

    method = "session.new"

    settings: Settings = Settings()
