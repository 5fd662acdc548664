from typing import Annotated, Literal

from msgspec import Meta, Struct

from omni_protocol.requests import Request

LineNumber = Annotated[int, Meta(ge=1, le=2**63 - 1)]


class BlamedLine(Struct, kw_only=True):
    line: int
    """The first line is number 1."""
    text: str
    origin: Literal["agent", "no agent", "expired", "removed"]
    """`expired`: a snapshot that would tell is gone. `removed`: the agent's session is."""
    session: str | None = None
    """It is `SESSION@REV` if the prompt is only in an old revision."""
    index: int | None = None
    """The prompt's index in that session."""
    prompt: str | None = None
    uncertain: bool = False
    """A person may have written the line during that turn."""


class Blame(Request[list[BlamedLine]], kw_only=True):
    """Returns the prompt behind each line that a file has now."""

    method = "blame"
    effect = "reads"
    slow = True

    file: str
    """A relative path starts from the caller's directory."""
    first: LineNumber = 1
    last: LineNumber | None = None
    """None means the end of the file."""
