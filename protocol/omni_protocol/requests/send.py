from typing import Annotated

from msgspec import Meta, Struct

from omni_protocol.messages import Attachment, Text
from omni_protocol.requests import Request
from omni_protocol.settings import Settings
from omni_protocol.views import Session

Seconds = Annotated[float, Meta(ge=0)]


class Accepted(Struct):
    """The message is stored. Its turn is the one whose `prompt` is `message`."""

    session: Session
    message: str
    queued: bool
    notices: list[str] = []
    is_steer: bool = False
    """It is queued for the running turn's next step, and `message_added` says when it is taken."""
    has_started: bool = False
    """A retry has ended a turn's wait for a usage limit, so no `turn_started` follows."""


class Send(Request[Accepted], kw_only=True):
    """Sends a message, or queues it if the session is busy. Starts a session if there is none."""

    method = "send"
    effect = "starts a turn"

    text: str
    session: str | None = None
    attachments: tuple[Attachment | Text, ...] = ()
    literal: bool = False
    """The text is data: do not act on `/command` or `@file`."""
    new: bool = False
    newest: bool = False
    """Use the newest session in this directory."""
    now: bool = False
    """Interrupt a running turn first."""
    steer: bool = False
    """Give it to a running turn at its next step. Until then it is in the queue."""
    settings: Settings = Settings()
    """A new session gets these settings. An existing one must have them already."""
    follow: bool = False
    """Subscribe to the session's events, starting just before this message."""
    key: str | None = None
    """An idempotency key. A repeat with the same key gets the first answer and sends nothing."""
    is_draft: bool = False
    """Empty the session's draft in the same step. Its attachments go with the message."""
    timeout: Seconds | None = None
    """Interrupt the turn after this long. If the message is still queued then, it is held."""


class RunShell(Request[Accepted], kw_only=True):
    """Runs a command in the session's directory, and adds it and its output to the history.

    It is a turn that no model takes part in. `Accepted.message` is its `prompt`, the key of its
    output in `LiveWork.output`, and the id of the message that is added when it ends.
    """

    method = "shell"

    command: str
    session: str | None = None
    new: bool = False
    newest: bool = False
    settings: Settings = Settings()
    follow: bool = False
    is_draft: bool = False
    timeout: Seconds | None = None
    """Stop the command after this long. The default is ten minutes."""
