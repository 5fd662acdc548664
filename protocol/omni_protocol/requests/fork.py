from omni_protocol.requests import Request
from omni_protocol.requests.new import Settled
from omni_protocol.settings import Settings


class Fork(Request[Settled], kw_only=True):
    """Makes a new session with a session's history, and starts no turn.

    The fork becomes current unless it is given a name, which makes it a bookmark.
    """

    method = "session.fork"

    session: str | None = None
    """It may end in `@REV`."""
    message: str | None = None
    """The fork ends before this prompt, or after this reply and its tool results, as in `Rerun`.

    None takes the whole history.
    """
    settings: Settings = Settings()
