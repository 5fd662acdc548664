from typing import Literal

from msgspec import Struct

from omni_protocol.requests import Request
from omni_protocol.requests.apply import FileReport
from omni_protocol.views import Session

What = Literal["conversation", "files", "both"]


class RewindPreview(Struct, kw_only=True):
    session: str
    message: str
    """The id of the message."""
    latest: int
    """The number of the session's newest revision."""
    files: FileReport
    patch: str
    """The same changes as a unified diff, if that was asked for."""


class PreviewRewind(Request[RewindPreview], kw_only=True):
    """Reports what taking the files back to a message would do. It fails where that would."""

    method = "rewind.preview"
    effect = "reads"
    slow = True

    session: str | None = None
    message: str
    patch: bool = False


class Rewound(Struct, kw_only=True):
    session: Session
    summary: str
    files: FileReport | None


class Rewind(Request[Rewound], kw_only=True):
    """Takes a session back to before a prompt, or to after a reply and its tool results.

    It is one revision, so `Undo` reverses it. A conflict in the files changes nothing.
    """

    method = "rewind"

    session: str | None = None
    message: str
    what: What = "conversation"
    to_draft: bool = False
    """If the conversation now ends before a prompt, put that in the draft, with its attachments."""
    latest: int | None = None
    """Refuse unless this is still the newest revision, as it was in the preview."""
