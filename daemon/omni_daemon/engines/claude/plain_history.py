"""The remedy for a history whose shape was refused: what Claude Code did not make goes as text."""

import json
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from omni_daemon.engines.base import Remedy
from omni_daemon.engines.claude.models import is_reasoning
from omni_daemon.engines.claude.records import KIND, is_content
from omni_daemon.history.conversation import stable_id
from omni_protocol.messages import Message, Opaque, Part, Text, ToolCall, ToolResult

REMEDY = Remedy(
    name="plain history",
    effect="other engines' tool calls are sent as text, and the history begins with the user",
)
_OPENING = "[The conversation begins with your reply.]"


def as_plain(context: Sequence[Message]) -> list[Message]:
    foreign_calls: set[str] = set()
    plain: list[Message] = []
    for message in context:
        if message.role == "assistant":
            is_foreign = message.engine != KIND
            foreign_calls = {call.id for call in message.calls if is_foreign}
        else:
            is_foreign = bool(message.result and message.result.call_id in foreign_calls)
        if is_foreign:
            parts = tuple(each for part in message.parts for each in _as_text(part))
            role = "user" if message.role == "tool" else message.role
            message = replace(message, role=role, parts=parts)
        plain.append(message)
    if plain and (first := plain[0]).role == "assistant":
        opening_id = stable_id(first.id, "opening")
        plain.insert(0, Message("user", (Text(_OPENING),), opening_id, first.time, synthetic=True))
    return plain


def _as_text(part: Part) -> Iterator[Part]:
    match part:
        case ToolCall():
            yield Text(f"[Called {part.name} with {json.dumps(part.input, ensure_ascii=False)}]")
        case ToolResult():
            yield Text("[The tool failed:]" if part.is_error else "[The tool returned:]")
            yield from part.content
        case Opaque() if is_content(part) and not is_reasoning(part):
            pass  # It is a block that omni does not know, and may be what was refused.
        case _:
            yield part
