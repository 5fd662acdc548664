from typing import Annotated, Literal

from msgspec import Meta, Struct

from omni_protocol.requests import Request
from omni_protocol.views import Session, Transcript

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class Show(Request[Transcript], kw_only=True):
    """Returns the last messages of a session's transcript, a range, or one message."""

    method = "session.show"
    effect = "reads"

    session: str | None = None
    """It may end in `@REV`."""
    message: str | None = None
    """An index, a negative index, `last-user`, a message id, or a range such as `4-19` or `4-`."""
    last: Count | None = 50
    """How many messages to return. None means all."""
    before: Count | None = None
    """End before this index."""
    brief: bool = False
    """Shorten tool results and leave out the data of attachments."""
    diffs: bool = False
    """Add what each tool call did to the files, from the snapshots around it."""


class ShownTurn(Struct, kw_only=True):
    """A prompt with all that follows it, up to the next one. Its sizes are estimates."""

    number: int
    """The history's first turn is number 1."""
    first: int
    """The index of its first message."""
    last: int
    message: str
    """The id of its first message."""
    prompt: str
    """One line of its first message."""
    is_typed: bool
    """False if it starts with a squash's summary, or comes before the first prompt."""
    time: float
    calls: int
    files: list[str]
    """The files that its tool calls say they write, and those that its snapshots show changed."""
    tokens: int
    """The sum of the next three."""
    prompt_tokens: int
    reply_tokens: int
    tool_tokens: int
    behind: Literal["clear", "compaction"] | None
    """Why the model no longer gets its messages."""


class Turns(Struct):
    session: Session
    turns: list[ShownTurn]
    """The oldest is first."""


class ListTurns(Request[Turns], kw_only=True):
    """Returns a session's last turns. To page back, give the oldest one's `first` as `before`."""

    method = "session.turns"
    effect = "reads"

    session: str | None = None
    """It may end in `@REV`."""
    messages: str | None = None
    """Only the turns that hold this message or any of this range, as `Show.message` names them."""
    last: Count | None = 50
    """How many turns to return. None means all."""
    before: Count | None = None
    """Only the turns that start before this index."""
