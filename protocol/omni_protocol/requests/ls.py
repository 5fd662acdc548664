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


class GetCosts(Request[dict[str, float]], kw_only=True):
    """Returns by id each session's cost as `usage.get` has it, where all of that is known."""

    method = "session.costs"
    effect = "reads"
    slow = True

    sessions: list[str]
    """These are whole ids."""


class Cleared(Struct, kw_only=True):
    """A conversation that /clear has put behind it in a session."""

    session: str
    message: str
    """The id of its last message. A `Fork` at that message goes on with the conversation."""
    title: str
    last_line: str
    updated: float


class ListCleared(Request[list[Cleared]], kw_only=True):
    """Lists the cleared conversations of the sessions that are not archived, recent ones first."""

    method = "session.list_cleared"
    effect = "reads"
    slow = True

    limit: Annotated[int, Meta(ge=0, le=100_000)] = 1000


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
