from omni_protocol.requests import Request
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.send import Accepted, Send
from omni_protocol.settings import Settings


class Race(Request[list[Accepted]], kw_only=True):
    """Carries out a rerun, or a send to a new session, once for each of `attempts`.

    Each attempt gets its own worktree. Outside a git repository they must all be read-only.
    Either all start or none does. Only a lone attempt becomes the current session.
    """

    method = "race"
    effect = "starts a turn"
    slow = True

    attempts: list[Settings]
    """Each item replaces the settings of `rerun` or `send`. Give exactly one of those two."""
    rerun: Rerun | None = None
    send: Send | None = None


class InterruptAll(Request[None], kw_only=True):
    """Stops the turns of several sessions at once, and answers when all have ended."""

    method = "race.interrupt"
    slow = True

    sessions: list[str]
