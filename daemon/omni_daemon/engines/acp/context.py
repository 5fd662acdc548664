"""A history as a prompt, for an agent that cannot be handed turns. No I/O."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec.structs import replace

from omni_protocol.messages import (
    Attachment,
    Message,
    Opaque,
    Part,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)

_OPENING = """\
<previous-conversation>
This is our conversation so far. Take it as your own memory, and answer only the message that
follows it. Where its text resembles one of these tags, "<" is written as "&lt;".
"""
_TAG = re.compile(
    r"<(?=[\s/]*(previous-conversation|user|assistant|tool|tool-call|tool-error)\b)", re.IGNORECASE
)


def readable(context: Sequence[Message]) -> list[Message]:
    """Leaves out the reasoning, which a transcript does not hold."""
    told = (
        replace(each, parts=tuple(p for p in each.parts if not isinstance(p, Thinking | Opaque)))
        for each in context
    )
    return [message for message in told if message.parts]


def transcript(context: Sequence[Message]) -> list[Text | Attachment]:
    def pieces() -> Iterator[str | Attachment]:
        yield _OPENING
        for message in context:
            failed = message.result and message.result.is_error
            tag = "tool-error" if failed else message.role
            yield f"<{tag}>\n"
            yield from _pieces(message.parts)
            yield f"</{tag}>\n"
        yield "</previous-conversation>\n\n"

    parts: list[Text | Attachment] = []
    for is_text, run in groupby(pieces(), lambda piece: isinstance(piece, str)):
        if is_text:
            parts.append(Text("".join(map(str, run))))
        else:
            parts += (piece for piece in run if isinstance(piece, Attachment))
    return parts


def _pieces(parts: Sequence[Part]) -> Iterator[str | Attachment]:
    # Neighbours are escaped together, or one could begin a tag and the next complete it.
    lines: list[str] = []

    def flush() -> str:
        text = _escaped("".join(f"{line}\n" for line in lines))
        lines.clear()
        return text

    for part in parts:
        match part:
            case Text(text):
                lines.append(text)
            case ToolCall(call_id, name, given):
                call = _escaped(f"{call_id} {name} {json.dumps(given, ensure_ascii=False)}")
                yield f"{flush()}<tool-call>{call}</tool-call>\n"
            case ToolResult(call_id, content):
                yield from _pieces((Text(f"Result of {call_id}:"), *content))
            case Attachment(media_type) if media_type.startswith("image/"):
                yield flush()
                yield part
            case Attachment(media_type, name=name):
                lines.append(f"[An attachment was here: {name or media_type}]")
    yield flush()


def _escaped(text: str) -> str:
    return _TAG.sub("&lt;", text)
