from msgspec import Struct

from omni_protocol.requests import Request
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.send import Accepted, Send
from omni_protocol.settings import Settings
from omni_protocol.views import Outcome, Session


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
    check: str | None = None
    """A shell command that judges each attempt, in its directory and the sender's environment.

    It is the last part of the attempt's turn, so the time limit and an interrupt stop it too. The
    turn's outcome has the verdict.
    """


class Standing(Struct, kw_only=True):
    """How one attempt has done."""

    session: Session
    outcome: Outcome | None
    """All its turns as one. This is None while it runs, and once its history has moved on."""
    seconds: float | None


class GetRace(Request[list[Standing]], kw_only=True):
    """Returns how each of these sessions has done. With none, it takes the current session."""

    method = "race.get"
    effect = "reads"

    sessions: list[str] = []
    rivals: bool = False
    """Also return the other attempts that were started with them.

    A race's name then stands for its attempts, and no session for this directory's newest race.
    """


class InterruptAll(Request[list[Session]], kw_only=True):
    """Stops the turns of several sessions at once, and answers when all have ended."""

    method = "race.interrupt"
    slow = True

    sessions: list[str]
    rivals: bool = False
    """Also stop the other attempts that were started with them, as for `race.get`."""
    jobs: bool = False
    """Also end their background jobs."""
