"""The text of a message that searches are matched against."""

from collections.abc import Iterator
from unicodedata import normalize

from omni_protocol.messages import Attachment, Message, Text, Thinking, ToolCall, ToolResult


def words_of(message: Message) -> str:
    return normalize("NFC", "\n".join(_texts(message.parts)))


def _texts(value: object) -> Iterator[str]:
    match value:
        case str():
            yield value
        case Text() | Thinking():
            yield value.text
        case Attachment(name=str(name)):
            yield name
        case ToolCall():
            yield from _texts((value.name, value.input))
        case ToolResult():
            yield from _texts(value.content)
        case list() | tuple() | dict():
            for each in value.values() if isinstance(value, dict) else value:
                yield from _texts(each)


def folded(text: str) -> str:
    """Gives the same result for texts that differ only in case or in how accents are encoded."""
    return normalize("NFC", text).casefold()
