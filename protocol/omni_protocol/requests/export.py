from typing import Literal

from msgspec import Struct

from omni_protocol.requests import Request

Format = Literal["omni", "openai", "anthropic", "markdown", "html"]


class Exported(Struct):
    handle: int
    notices: list[str]


class Export(Request[Exported], kw_only=True):
    """Makes an export, which this connection then reads with `ReadExport`."""

    method = "export.make"
    effect = "reads"
    slow = True

    session: str | None = None
    """It may end in `@REV`."""
    format: Format = "omni"
    revisions: bool = False
    """Add the old revisions, the draft and the queue. Only the omni format can hold them."""


class ReadExport(Request[bytes], kw_only=True):
    """Returns the next piece of an export, in base64. An empty piece marks the end."""

    method = "export.read"
    effect = "reads"

    handle: int
