"""Drafts and queues."""

from omni_protocol.requests import Request
from omni_protocol.views import Queued


class GetDraft(Request[str]):
    """The session's unsent text."""

    method = "draft.get"
    effect = "reads"

    session: str | None = None


class SetDraft(Request[None]):
    """Replaces the session's unsent text."""

    method = "draft.set"

    session: str | None
    text: str


class GetQueue(Request[list[Queued]]):
    """The messages that wait their turn, next first."""

    method = "queue.get"
    effect = "reads"

    session: str | None = None


class ChangeQueue(Request[list[Queued]]):
    """Edits, drops, holds or releases queued messages, by id. All of it happens, or none."""

    method = "queue.change"

    session: str | None = None
    texts: dict[str, str] = {}
    drop: tuple[str, ...] = ()
    hold: tuple[str, ...] = ()
    release: bool = False
