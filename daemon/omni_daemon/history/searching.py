"""What a query is matched against, and how a match is shown."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from unicodedata import normalize

from omni_protocol.messages import Attachment, Message, Text, Thinking, ToolCall, ToolResult

_BEFORE = 30
_AFTER = 90
_SPACE = re.compile(r"\s+")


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
    """Equal for two texts that differ only in case or in how their accents are encoded."""
    return normalize("NFC", text).casefold()


def snippet_of(words: str, needle: str) -> tuple[str, tuple[int, int]] | None:
    """A line around the first match of a folded query, and where in it the match is."""
    lower = words.casefold()
    if (start := lower.find(needle)) < 0:
        return None
    end = start + len(needle)
    if len(lower) != len(words):  # Folding makes two letters of some, such as ß.
        start, end = _unfolded(words, start + 1) - 1, _unfolded(words, end)
    before = "…" * (start > _BEFORE) + words[max(start - _BEFORE, 0) : start]
    after = words[end : end + _AFTER] + "…" * (end + _AFTER < len(words))
    before, match, after = (_SPACE.sub(" ", text) for text in (before, words[start:end], after))
    before = before.lstrip()
    return before + match + after.rstrip(), (len(before), len(before) + len(match))


def _unfolded(words: str, length: int) -> int:
    """How many characters it takes to make `length` folded ones."""
    return bisect_left(range(len(words)), length, key=lambda n: len(words[:n].casefold()))
