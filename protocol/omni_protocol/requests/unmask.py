from typing import Annotated

from msgspec import Meta, Struct

from omni_protocol.messages import Attachment
from omni_protocol.requests import Request


class Original(Struct, kw_only=True):
    text: str
    """One page of a tool's output, or of a reply's tool inputs."""
    pages: int
    attachments: list[Attachment] = []
    """The output's images and PDFs, which come with the first page."""


class Unmask(Request[Original], kw_only=True):
    """Returns what a slim has masked in the caller's own session. Only an agent has one."""

    method = "session.unmask"
    effect = "reads"

    ref: Annotated[str, Meta(pattern="^[0-9a-f]{7}$")]
    """As the mask gives it."""
    page: Annotated[int, Meta(ge=1)] = 1
