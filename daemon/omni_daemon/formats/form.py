"""What the OpenAI and the Anthropic form of a conversation have in common."""

from abc import ABC, abstractmethod
from collections.abc import Container, Sequence
from typing import Any, ClassVar

from msgspec.structs import replace

from omni_daemon.history.tool_ids import with_valid_tool_ids
from omni_protocol.messages import Message, Opaque, Part, Role, Text, Thinking

Record = dict[str, Any]
"""One message as an API spells it."""
Turn = tuple[Role, tuple[Part, ...]]


class Form(ABC):
    name: ClassVar[str]
    engine: ClassVar[str]
    """The kind of engine whose reasoning and opaque items this form holds."""
    id_length: ClassVar[int]
    """Of the longest tool call id that the API takes."""

    @abstractmethod
    def recognises(self, record: Record) -> bool:
        """Whether the record holds something that only this form has."""

    @abstractmethod
    def read(self, record: Record, unanswered: list[str], place: int) -> list[Turn]:
        """At least one turn, or ValueError. `unanswered` carries call ids from record to record."""

    @abstractmethod
    def write(self, group: Sequence[Message]) -> Record:
        """One record for one message, or for several that `joins` put together."""

    @abstractmethod
    def request(self, messages: Sequence[Message], system: str | None) -> Record:
        """Fitted messages as the body of a request, short of the model and its settings."""

    def valid(self, context: Sequence[Message]) -> list[Message]:
        """`fit`, with tool ids and names that the API accepts."""
        return self.fit(with_valid_tool_ids(context, self.id_length))

    def export(self, context: Sequence[Message], system: str | None = None) -> Record:
        """In `context`, each call has its one result."""
        return self.request(self.valid(context), system)

    def joins(self, previous: Message, message: Message) -> bool:
        """Whether one record can hold both."""
        return False

    def can_hold(self, part: Part, message: Message) -> bool:
        if isinstance(part, Opaque) and (part.about or not type_of(part.data)):
            return False  # An engine's own record, and no content block.
        if isinstance(part, Thinking | Opaque):
            return message.engine == self.engine
        return part != Text("")

    def fit(self, messages: Sequence[Message], settled: Container[str] = ()) -> list[Message]:
        """Leaves out what the form has no place for, except in messages whose id is `settled`."""
        fitted = []
        for message in messages:
            parts = tuple(part for part in message.parts if self.can_hold(part, message))
            if message.id in settled:
                fitted.append(message)
            elif parts:
                fitted.append(replace(message, parts=parts))
        return fitted

    @staticmethod
    def has_block(record: Record, types: tuple[str, ...]) -> bool:
        content = record.get("content")
        return isinstance(content, list) and any(type_of(block) in types for block in content)


def type_of(block: Any) -> Any:
    return block.get("type") if isinstance(block, dict) else None


def content_of(record: Record) -> str | list[Any]:
    if not record.keys() & {"content", "tool_calls", "function_call", "refusal", "audio"}:
        raise ValueError('it has no "content"')
    content = record.get("content")
    if not isinstance(content, str | list | None):
        raise ValueError('its "content" is neither a string nor a list')
    for number, block in enumerate(content if isinstance(content, list) else ()):
        kind = type_of(block)
        if not isinstance(kind, str):
            raise ValueError(f'content[{number}] is not an object with a "type"')
        if kind == "text" and not isinstance(block.get("text"), str):
            raise ValueError(f'content[{number}] has no "text" string')
    return content or []
