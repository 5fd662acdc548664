from omni_protocol.requests import Request
from omni_protocol.views import Queued


class GetQueue(Request[list[Queued]], kw_only=True):
    """Lists the queued messages, in the order in which they will be sent."""

    method = "queue.get"
    effect = "reads"

    session: str | None = None


class ChangeQueue(Request[list[Queued]], kw_only=True):
    """Edits, drops, holds or releases queued messages, by id. All of it happens, or none."""

    method = "queue.change"

    session: str | None = None
    texts: dict[str, str] = {}
    drop: tuple[str, ...] = ()
    retract: tuple[str, ...] = ()
    """Move these to the draft, with their attachments."""
    hold: tuple[str, ...] = ()
    release: bool = False
