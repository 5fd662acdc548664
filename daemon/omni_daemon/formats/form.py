"""What the OpenAI and the Anthropic form of a conversation have in common."""

from abc import ABC, abstractmethod
from collections.abc import Container, Sequence
from typing import Any, ClassVar

from msgspec.structs import replace

from omni_daemon.history.tool_ids import with_valid_tool_ids
from omni_protocol.messages import Message, Opaque, Part, Role, Text, Thinking

JsonObject = dict[str, Any]
"""One message in an API's own JSON, called a record here, or the body of a request."""
RoleAndParts = tuple[Role, tuple[Part, ...]]

_CONTENT_KEYS = {"content", "tool_calls", "function_call", "refusal", "audio"}


class Form(ABC):
    """Reads and writes one API's messages."""

    name: ClassVar[str]
    engine: ClassVar[str]
    """The kind of engine whose reasoning and opaque items this form holds."""
    id_length: ClassVar[int]
    """The length of the longest tool call id that the API accepts."""

    @abstractmethod
    def recognises(self, record: JsonObject) -> bool:
        """Says whether the record holds something that only this form has."""

    @abstractmethod
    def read(self, record: JsonObject, unanswered: list[str], place: int) -> list[RoleAndParts]:
        """Returns at least one message's role and parts, or raises ValueError.

        `unanswered` carries the ids of open calls from one record to the next. `place` is the
        record's index, from which a missing call id is made.
        """

    @abstractmethod
    def write(self, group: Sequence[Message]) -> JsonObject:
        """Writes one record for one message, or for several that `joins` puts together."""

    @abstractmethod
    def request(self, messages: Sequence[Message], system: str | None) -> JsonObject:
        """Makes a request's body, without the model and its settings, from the result of `fit`."""

    def valid(self, context: Sequence[Message]) -> list[Message]:
        """Does what `fit` does, and also makes tool ids and names ones that the API accepts."""
        return self.fit(with_valid_tool_ids(context, self.id_length))

    def export(self, context: Sequence[Message], system: str | None = None) -> JsonObject:
        """Each tool call in `context` must have exactly one result."""
        return self.request(self.valid(context), system)

    def joins(self, previous: Message, message: Message) -> bool:
        """Says whether one record can hold both messages."""
        return False

    def can_hold(self, part: Part, message: Message) -> bool:
        if isinstance(part, Opaque) and (part.about or not type_of(part.data)):
            return False  # This is an engine's private item and not a content block.
        if isinstance(part, Thinking | Opaque):
            return message.engine == self.engine
        return part != Text("")

    def fit(self, messages: Sequence[Message], unchanged: Container[str] = ()) -> list[Message]:
        """Leaves out the parts that this form cannot hold, except in messages whose id is
        `unchanged`.
        """
        fitted = []
        for message in messages:
            parts = tuple(part for part in message.parts if self.can_hold(part, message))
            if message.id in unchanged:
                fitted.append(message)
            elif parts:
                fitted.append(replace(message, parts=parts))
        return fitted

    @staticmethod
    def has_block(record: JsonObject, types: tuple[str, ...]) -> bool:
        content = record.get("content")
        return isinstance(content, list) and any(type_of(block) in types for block in content)


def type_of(block: Any) -> Any:
    return block.get("type") if isinstance(block, dict) else None


def is_message(value: Any) -> bool:
    """Says whether the value is meant as a message of either form. It may still be malformed."""
    return isinstance(value, dict) and "role" in value and bool(value.keys() & _CONTENT_KEYS)


def content_of(record: JsonObject) -> str | list[Any]:
    if not record.keys() & _CONTENT_KEYS:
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
