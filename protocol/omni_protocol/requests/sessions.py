from typing import Annotated

from msgspec import Meta, Struct

from omni_protocol.errors import Problem
from omni_protocol.requests import Request
from omni_protocol.settings import McpServer, Settings
from omni_protocol.views import Session


class Settled(Struct):
    session: Session
    notices: list[str]
    """Settings that had to give way, and the like."""
    account: str | None = None
    """Who pays for its turns, where the engine can tell."""
    untrusted: Problem | None = None
    """What a send would be refused with, until the folder is trusted."""


class New(Request[Settled]):
    """Makes an empty session, and makes it current."""

    method = "session.new"

    settings: Settings = Settings()


class Listing(Struct):
    sessions: list[Session]
    more: int
    """How many the limit left out."""


class ListSessions(Request[Listing]):
    """Those that need their user first, then running ones, then the newest."""

    method = "session.list"
    effect = "reads"

    archived: bool = False
    """Include archived ones."""
    cwd: str | None = None
    limit: Annotated[int, Meta(ge=0)] | None = None
    offset: Annotated[int, Meta(ge=0)] = 0


class GetSession(Request[Session]):
    """Finds one session."""

    method = "session.get"
    effect = "reads"

    session: str | None = None
    strict: bool = False
    """With no current session, fail instead of taking the newest in this directory."""


class IsSession(Request[bool]):
    """Whether a word is the full id or the name of a session."""

    method = "session.exists"
    effect = "reads"

    word: str


class Use(Request[Session]):
    """Makes a session current."""

    method = "session.use"

    session: str
    mcp_servers: tuple[McpServer, ...] | None = None
    """For its engine from now on. They may hold secrets, so they last only as the daemon does."""


class Set(Request[Settled]):
    """Changes settings, the engine included. Only the name can change during a turn."""

    method = "session.set"

    session: str | None
    settings: Settings


class Pause(Request[Session]):
    """Lets a running turn finish, and queues whatever is sent."""

    method = "session.pause"

    session: str | None = None


class Unpause(Request[Session]):
    """Releases a paused session and its queue."""

    method = "session.unpause"

    session: str | None = None


class Archive(Request[Session]):
    """Hides a session until something is sent to it."""

    method = "session.archive"

    session: str | None = None


class ListEngines(Request[list[str]]):
    """The names of the built-in and configured engines."""

    method = "engine.list"
    effect = "reads"
