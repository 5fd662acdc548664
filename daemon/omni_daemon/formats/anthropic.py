"""Anthropic's messages, to and from omni's."""

from collections.abc import Sequence

from omni_daemon.formats.anthropic_blocks import blocks_of, parts_of, split_results
from omni_daemon.formats.form import Form, JsonObject, RoleAndParts, content_of, type_of
from omni_protocol.messages import Message, Opaque, Part, Text, Thinking, ToolResult

_REASONING_BLOCKS = ("thinking", "redacted_thinking")


def is_reasoning(block: object) -> bool:
    return type_of(block) in _REASONING_BLOCKS


def is_unknown_content(part: Part) -> bool:
    """Says whether this is content that omni has no part type for, such as an image's URL."""
    return (
        isinstance(part, Opaque)
        and not is_reasoning(part.data)
        and type_of(part.data) != "tool_result"
    )


class Anthropic(Form):
    name = "Anthropic"
    engine = "claude"
    id_length = 64

    def recognises(self, record: JsonObject) -> bool:
        own = ("tool_use", "tool_result", "server_tool_use", "image", "document")
        return self.has_block(record, own + _REASONING_BLOCKS)

    def read(self, record: JsonObject, unanswered: list[str], place: int) -> list[RoleAndParts]:
        parts = tuple(part for part in parts_of(content_of(record)) if part != Text(""))
        if record["role"] == "assistant":
            if any(isinstance(part, ToolResult) for part in parts):
                raise ValueError('it holds a "tool_result", which belongs in a user message')
            return [("assistant", parts)]
        if self.has_block(record, ("tool_use",)):
            raise ValueError('it holds a "tool_use", which belongs in an assistant message')
        results, rest = split_results(parts)
        turns: list[RoleAndParts] = [("tool", result) for result in results]
        return [*turns, ("user", rest)] if rest or not turns else turns

    def write(self, group: Sequence[Message]) -> JsonObject:
        role = "assistant" if group[0].role == "assistant" else "user"
        match [part for message in group for part in message.parts]:
            case [Text(text)]:
                return {"role": role, "content": text}
            case parts:
                return {"role": role, "content": blocks_of(parts)}

    def joins(self, previous: Message, message: Message) -> bool:
        return previous.role == "tool" and message.role != "assistant"

    def can_hold(self, part: Part, message: Message) -> bool:
        unsigned = isinstance(part, Thinking) and not part.signature
        return not unsigned and super().can_hold(part, message)

    def request(self, messages: Sequence[Message], system: str | None) -> JsonObject:
        groups: list[list[Message]] = []
        for message in messages:
            if groups and self.joins(groups[-1][-1], message):
                groups[-1].append(message)
            else:
                groups.append([message])
        return ({"system": system} if system else {}) | {"messages": list(map(self.write, groups))}


ANTHROPIC = Anthropic()
