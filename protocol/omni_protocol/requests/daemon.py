from msgspec import Struct

from omni_protocol.errors import Problem
from omni_protocol.requests import Request


class Greeting(Struct, kw_only=True):
    protocol: int
    version: str
    build: tuple[int, ...]
    """This is greater for a later installation."""
    host: str
    """The name of the daemon's machine. A client on another machine should give no `env`."""
    is_agent: bool
    """The caller was started by an engine. It may only read and ask for approval."""


class Hello(Request[Greeting], forbid_unknown_fields=False, kw_only=True):
    """Says who is asking, and from where. It must be the first request on a connection."""

    method = "hello"
    effect = "reads"

    protocol: int
    client: str = "socket"
    """The name under which this connection's changes appear in the log of revisions."""
    cwd: str | None = None
    env: dict[str, str] | None = None
    """The environment for the turns that this connection starts. It is never stored."""
    terminal: str | None = None
    """Connections with the same value share a current session in each directory."""
    session: str | None = None
    """This session takes the place of the current one, for this connection."""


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
    """Why the HTTP server is not running, although one is configured."""


class GetStatus(Request[DaemonState], kw_only=True):
    """Describes the daemon."""

    method = "daemon.status"
    effect = "reads"


class Stop(Request[bool], kw_only=True):
    """Interrupts the running turns and exits. Returns whether the daemon is stopping."""

    method = "daemon.stop"

    if_idle: bool = False
    """Stop only if no turn or other work is under way."""
