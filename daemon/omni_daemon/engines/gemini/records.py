"""The forms of the lines in a Gemini CLI session file."""

import re
from typing import Any

from msgspec import Struct, field

from omni_daemon.engines.common.metadata import Metadata

KIND = "gemini"
OPENING = "<session_context>\nThis is the Gemini CLI."
INTERRUPTED = "[The previous response was interrupted before it completed.]"
"""What Gemini says in the model's name when a prompt follows a tool result."""
IN_PIECES = "in_pieces"
"""Marks a result whose text is a list of strings, to be read as one."""
_UNRECORDED = re.compile("[\u200b-\u200f\ufeff]|<!--.*?(-->|$)", re.DOTALL)


class _Camel(Struct, rename="camel", omit_defaults=True):
    pass


class Blob(_Camel):
    mime_type: str
    data: str


class Call(_Camel):
    name: str = ""
    id: str = ""
    args: dict[str, Any] | None = None


class Response(_Camel):
    """The fields are in Gemini's order, which it keeps in a request."""

    id: str = ""
    name: str = ""
    response: Any = None
    parts: list["Piece"] = []


class Piece(_Camel, kw_only=True):
    text: str | None = None
    thought: bool = False
    thought_signature: str | None = None
    inline_data: Blob | None = None
    function_call: Call | None = None
    function_response: Response | None = None


Content = str | Piece | list[str | Piece] | None


class _RecordedCall(Call):
    result: Content = None


class _Thought(_Camel):
    subject: str | None = None
    description: str | None = None


class Record(_Camel):
    id: str | None = None
    type: str = ""
    timestamp: str = ""
    content: Content = None
    model: str | None = None
    thoughts: list[_Thought] | None = None
    tokens: dict[str, Any] | None = None
    tool_calls: list[_RecordedCall] | None = None
    omni: list[Metadata] | None = None
    """omni's own records describe their message here, and then the result of each call."""
    original: Content = None
    """Not in the file: the content before Gemini shortened it, or merged a neighbour into it."""
    absorbed: bool = False
    """Not in the file: it has been merged into the record before it."""


class Patch(Record, kw_only=True):
    updates: list[Record] = []
    remove_ids: list[str] = []
    order_ids: list[str] = []


class Line(Record, kw_only=True):
    """A record, a header, or a change to either. An old file is one header with `messages`."""

    session_id: str | None = None
    start_time: str | None = None
    summary: str | None = None
    messages: list[Record] | None = None
    changes: "Line | None" = field(default=None, name="$set")
    patch: Patch | None = field(default=None, name="$patch")
    rewind_to: str | None = field(default=None, name="$rewindTo")


def pieces(content: Content) -> list[Piece]:
    listed = content if isinstance(content, list) else [] if content is None else [content]
    return [Piece(text=each) if isinstance(each, str) else each for each in listed]


def has_results(record: Record) -> bool:
    return any(piece.function_response for piece in pieces(record.content))


def bare_id(call_id: str, name: str) -> str:
    """Gemini files a call under its tool's name, and takes that off again for the model."""
    return call_id.removeprefix(f"{name}__") or name


def as_recorded(text: str) -> str:
    """Strips comments and invisible marks, so that a streamed reply equals the recorded one."""
    return _UNRECORDED.sub("", text).strip()
