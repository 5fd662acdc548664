from msgspec import Struct

from omni_protocol.errors import Problem
from omni_protocol.requests import Request


class Greeting(Struct, kw_only=True):
    protocol: int
    version: str
    build: tuple[int, ...]
    """Greater for a later installation."""
    host: str
    """The machine's name. A client elsewhere should give no `env`, which would not fit here."""
    is_agent: bool
    """The caller descends from an engine: it may only read and ask, and nobody is at its keys."""


class Hello(Request[Greeting], forbid_unknown_fields=False, kw_only=True):
    """The first request on a connection. It says who is asking, and from where."""

    method = "hello"
    effect = "reads"

    protocol: int
    client: str = "socket"
    """Named in the log of revisions."""
    cwd: str | None = None
    env: dict[str, str] | None = None
    """The environment for the turns that this connection starts. It is never stored."""
    terminal: str | None = None
    """Connections with the same value share a current session in each directory."""
    session: str | None = None
    """Overrides the current session."""


class DaemonState(Struct, kw_only=True):
    pid: int
    version: str
    socket: str
    store: str
    config: str
    http: str | None
    token_file: str | None
    turns: int
    engines: int
    http_problem: Problem | None = None
    """Why there is no HTTP server, although one is configured."""


class GetStatus(Request[DaemonState], kw_only=True):
    """Describes the daemon."""

    method = "daemon.status"
    effect = "reads"


class Stop(Request[bool], kw_only=True):
    """Interrupts the running turns and exits. Returns whether it is doing so."""

    method = "daemon.stop"

    if_idle: bool = False
