"""Tool call ids and names that every provider accepts."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence
from hashlib import blake2b

from msgspec.structs import replace

from omni_protocol.messages import Message, Part, ToolCall, ToolResult

_FORBIDDEN = re.compile(r"[^A-Za-z0-9_-]")


def _valid(word: str, length: int) -> str:
    if 0 < len(word) <= length and not _FORBIDDEN.search(word):
        return word
    # The digest keeps words apart that differ only in what was replaced or cut.
    digest = blake2b(word.encode(), digest_size=4).hexdigest()
    return f"{_FORBIDDEN.sub('_', word)[: length - 9]}_{digest}"


def with_valid_tool_ids(
    context: Sequence[Message], id_length: int = 64, name_length: int = 64
) -> list[Message]:
    """Makes the ids valid and unique, and leaves good ones alone. Each result must have a call."""
    used: set[str] = set()
    renamed: defaultdict[str, deque[str]] = defaultdict(deque)

    def mend(part: Part) -> Part:
        if isinstance(part, ToolCall):
            new_id = _valid(part.id, id_length)
            if new_id in used:
                new_id = _valid(f"{part.id}#{len(used)}", id_length)
            used.add(new_id)
            renamed[part.id].append(new_id)
            return replace(part, id=new_id, name=_valid(part.name, name_length))
        if isinstance(part, ToolResult):
            return replace(part, call_id=renamed[part.call_id].popleft())
        return part

    def mended(message: Message) -> Message:
        if not (calls := message.calls) and message.role != "tool":
            return message
        for call in calls:
            renamed[call.id].clear()  # A result answers the latest message that used its id.
        return replace(message, parts=tuple(map(mend, message.parts)))

    return list(map(mended, context))
