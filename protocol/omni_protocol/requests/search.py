from typing import Annotated

from msgspec import Meta, Struct

from omni_protocol.messages import Role
from omni_protocol.requests import Request

QUERY_CHARACTERS = 1000
MOST_HITS = 10_000


class Hit(Struct, kw_only=True):
    session: str
    """If several sessions share the message, this is the oldest that passes the filters."""
    index: int
    role: Role
    snippet: str
    """One line around the first match."""
    match: tuple[int, int]
    """Where the match starts and ends in `snippet`, in code points."""
    message: str
    """The message's id."""
    time: float
    title: str
    """The session's title."""


class Hits(Struct):
    hits: list[Hit]
    more: bool


class Search(Request[Hits], kw_only=True):
    """Finds `query` in the sessions' current histories, ignoring case. The newest hit is first."""

    method = "search"
    effect = "reads"
    slow = True

    query: str
    regex: bool = False
    """The query is a regular expression, in Python's syntax."""
    session: str | None = None
    """Search only this session. None means every session, not the current one."""
    cwd: str | None = None
    """Search only the sessions in this directory or below it."""
    engine: str | None = None
    role: Role | None = None
    limit: Annotated[int, Meta(ge=1, le=MOST_HITS)] = 20
