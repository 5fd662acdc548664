from msgspec import Struct

from omni_protocol.requests import Request
from omni_protocol.views import Session


class Interrupted(Struct):
    session: Session
    was_running: bool


class Interrupt(Request[Interrupted], kw_only=True):
    """Stops the turn, and answers when its foreground command has ended. Jobs go on."""

    method = "interrupt"
    slow = True

    session: str | None = None
    retract: bool = False
    """Also undo the turn, and put its prompt in the draft."""
    jobs: bool = False
    """Also end the session's background jobs."""
    turn: str | None = None
    """Stop only the turn with this id, and do nothing if it has ended."""
    send_steers: bool = False
    """Then send the steers that were pending, instead of holding them with the queue."""
