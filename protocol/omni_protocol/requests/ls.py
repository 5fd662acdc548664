from typing import Annotated

from msgspec import Meta, Struct

from omni_protocol.requests import Request
from omni_protocol.views import Session


class Listing(Struct):
    sessions: list[Session]
    more: int
    """How many further sessions the limit left out."""


class ListSessions(Request[Listing], kw_only=True):
    """Lists sessions: those that need their user first, then running ones, then the newest."""

    method = "session.list"
    effect = "reads"

    archived: bool = False
    """Include archived sessions."""
    cwd: str | None = None
    limit: Annotated[int, Meta(ge=0)] | None = None
    offset: Annotated[int, Meta(ge=0)] = 0


class GetSession(Request[Session], kw_only=True):
    """Finds one session."""

    method = "session.get"
    effect = "reads"

    session: str | None = None
    strict: bool = False
    """With no current session, fail instead of taking the newest in this directory."""


class IsSession(Request[bool], kw_only=True):
    """Returns whether a word is the full id or the name of a session, perhaps with `@REV`."""

    method = "session.exists"
    effect = "reads"

    word: str
