from msgspec import Struct

from omni_protocol.requests import Request


class Lent(Struct, kw_only=True):
    """How to run the engine's own interface on a session."""

    session: str
    command: list[str]
    cwd: str
    file: str
    """The engine's copy of the session."""
    lock: str
    """Hold this file with `flock` while the command runs.

    Once the connection has ended and the lock is free, the daemon takes the session back by itself.
    """
    resume: list[str]
    """The command that resumes the copy later, if it is kept."""
    notices: list[str]


class Lend(Request[Lent], kw_only=True):
    """Hands a session over to its engine's own interface. Sends queue until it is taken back."""

    method = "session.lend"
    slow = True

    session: str | None = None
    keep: bool = False
    """Leave the copy with the engine afterwards, as `LeaveNative` does."""
    arguments: tuple[str, ...] = ()
    """These end the command, and take the place of omni's own flags for the same things."""


class Returned(Struct):
    session: str
    added: int
    """How many messages were added."""
    notices: list[str]


class TakeBack(Request[Returned], kw_only=True):
    """Adds what was said in the engine's own interface as one revision, and erases its copy."""

    method = "session.take_back"
    slow = True

    session: str | None = None
    file: str | None = None
    """Give `Lent.file` once its command has ended. Otherwise the copy may be in use and stays."""
