"""Writes a context as the lines of a session file that Gemini CLI resumes. It does no I/O."""

import re
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from omni_daemon.engines.common.metadata import Metadata
from omni_daemon.engines.common.timestamps import format_time
from omni_daemon.engines.gemini import hook_context
from omni_daemon.engines.gemini.context import WHOLE_STRING_BYTES, is_large
from omni_daemon.engines.gemini.modes import LEGACY_MODELS
from omni_daemon.engines.gemini.records import (
    IN_PIECES,
    Blob,
    Call,
    Piece,
    Record,
    Response,
    pieces,
)
from omni_daemon.engines.gemini.signatures import sign
from omni_protocol.messages import Attachment, Message, Opaque, Part, Text, ToolCall, ToolResult

# On loading, Gemini drops a user message that is blank or starts like this.
_DROPPED = re.compile(r"[\s\ufeff]*([/?]|<session_context>|<hook_context>|$)")
# This part is never sent. In front of such a message it saves it.
_SHIELD = Piece(text="", thought=True)
# It masks old results once there are 50,000 tokens of them, but not one that has this tag.
_NOT_MASKED = {"<tool_output_masked>": False}
_SHORT_RESULT = 500
# No character takes more than four bytes. A piece ends with a line where it can.
_PIECE = re.compile(r"(?s).{1,512}\Z|.{0,511}\n|.{512}")


def nests_media(model: str) -> bool:
    """Whether the model takes a tool's attachments inside its result, as Gemini 3 began to."""
    return not model.removeprefix("models/").startswith((*LEGACY_MODELS, "gemma"))


def session_lines(
    session_id: str,
    context: Sequence[Message],
    *,
    nest_media: bool,
    preface: str | None = None,
    opening: Record | None = None,
    title: str | None = None,
) -> bytes:
    """Takes an adapted context. `preface` reaches the model, and is no part of the conversation.

    Gemini makes no new opening for a history that begins with one.
    """
    header = {"sessionId": session_id, "projectHash": "omni", "kind": "main"}
    if title:  # The picker names the session by this.
        header["summary"] = title
    # Every start of the CLI deletes the files that hold no message, live ones included.
    anchor = Record("omni", "user", omni=[], content=[_SHIELD, Piece(text=preface or "")])
    anchors = [anchor] if preface or not (title and context) else []  # The interface would show it.
    first = [replace(opening, content=[_SHIELD, *pieces(opening.content)])] if opening else []
    records = _records(context, nest_media)
    return msgspec.json.Encoder().encode_lines([header, *first, *anchors, *records])


def _records(context: Sequence[Message], nest_media: bool) -> list[Record]:
    keep_whole = is_large(context)
    hooked = hook_context.by_prompt(context)
    records: list[Record] = []
    names: dict[str, str] = {}
    origins: list[Metadata] = []
    results: list[str | Piece] = []
    for message in context:
        origin = Metadata.of(message)
        timestamp = format_time(message.time)
        if result := message.result:
            if not results:
                records.append(Record(message.id, "user", timestamp, results, omni=[]))
            results += _result_pieces(result, names[result.call_id], keep_whole, nest_media)
            origins.append(origin)
            continue
        names = {call.id: call.name for call in message.calls}
        origins, results = [origin], []
        said = [_piece(part) for part in message.parts if not isinstance(part, Opaque)]
        sign(said, message)
        content: list[str | Piece] = [*said]
        if message.role == "user" and _DROPPED.match(message.text):
            content.insert(0, _SHIELD)
        kind = "user" if message.role == "user" else "gemini"
        records.append(Record(message.id, kind, timestamp, content, omni=origins))
        if message.role == "user" and (texts := hooked.get(message.id)):
            # Gemini joins this to the prompt.
            added: list[str | Piece] = [_SHIELD, *map(hook_context.as_piece, texts)]
            records.append(Record(f"{message.id}-hooks", "user", timestamp, added, omni=[]))
    return records


def _piece(part: Part) -> Piece:
    match part:
        case Text(text):
            return Piece(text=text)
        case Attachment(media_type, data):
            return Piece(inline_data=Blob(media_type, data))
        case ToolCall(call_id, name, dict(arguments)):
            return Piece(function_call=Call(name, call_id, arguments))
    raise TypeError(f"A {type(part).__name__} part was not adapted.")


def _result_pieces(
    result: ToolResult, name: str, keep_whole: bool, nest_media: bool
) -> list[Piece]:
    text = "".join(part.text for part in result.content if isinstance(part, Text))
    images = [_piece(part) for part in result.content if isinstance(part, Attachment)]
    key = "error" if result.is_error else "output"
    body: dict[str, object] = {key: text}
    if keep_whole and len(text.encode()) > WHOLE_STRING_BYTES:
        body = {key: _PIECE.findall(text), IN_PIECES: True}
    if keep_whole and (len(text) > _SHORT_RESULT or images):
        body |= _NOT_MASKED
    nested, beside = (images, []) if nest_media else ([], images)
    response = Response(id=result.call_id, name=name, response=body, parts=nested)
    return [Piece(function_response=response), *beside]
