from typing import Literal

from msgspec import Struct

from omni_protocol.requests import Request

Format = Literal["omni", "openai", "anthropic", "markdown"]


class Exported(Struct):
    handle: int
    notices: list[str]


class Export(Request[Exported], kw_only=True):
    """Makes an export, which `ReadExport` then gives on this connection."""

    method = "export.make"
    effect = "reads"
    slow = True

    session: str | None = None
    format: Format = "omni"
    revisions: bool = False
    """Add the old revisions, the draft and the queue. Only the omni format can."""


class ReadExport(Request[bytes], kw_only=True):
    """The next piece, in base64. An empty one is the last."""

    method = "export.read"
    effect = "reads"

    handle: int
