from omni_protocol.messages import Attachment, Text
from omni_protocol.requests import Request
from omni_protocol.requests.show import Count


class GetDraft(Request[str], kw_only=True):
    """Returns the session's unsent text."""

    method = "draft.get"
    effect = "reads"

    session: str | None = None


class SetDraft(Request[None], kw_only=True):
    """Replaces the session's unsent text."""

    method = "draft.set"

    session: str | None
    text: str


class ChangeDraftAttachments(Request[list[str]], kw_only=True):
    """Changes the files that go with the draft when it is sent, and returns their names."""

    method = "draft.attach"

    session: str | None
    keep: Count | None = None
    """Remove all but this many of the first ones, before any are added."""
    add: tuple[Attachment | Text, ...] = ()
