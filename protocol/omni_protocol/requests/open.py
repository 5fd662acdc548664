from msgspec import Struct

from omni_protocol.requests import Request


class Lent(Struct, kw_only=True):
    session: str
    command: list[str]
    cwd: str
    file: str
    """The engine's copy."""
    lock: str
    """A file to `flock` while the command runs. Once the connection has ended and the lock is
    free, the daemon takes the session back unasked."""
    notices: list[str]


class Lend(Request[Lent], kw_only=True):
    """Writes a session where its engine's own interface finds it. Until it is back, sends queue."""

    method = "session.lend"
    slow = True

    session: str | None = None


class Returned(Struct):
    session: str
    added: int
    """How many messages."""
    notices: list[str]


class TakeBack(Request[Returned], kw_only=True):
    """Adds what was said in the engine's own interface as one revision, and erases its copy."""

    method = "session.take_back"
    slow = True

    session: str | None = None
    file: str | None = None
    """`Lent.file`, once its command has ended. Without it the copy may be in use, and is kept."""
