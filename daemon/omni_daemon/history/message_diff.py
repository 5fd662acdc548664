"""The difference between two versions of a message, as lines of a unified diff."""

import difflib
from collections.abc import Iterator
from itertools import compress, count
from operator import ne
from typing import Any

import msgspec

from omni_protocol.messages import Attachment, Message, Part, Text, ToolCall, ToolResult

_LONG_LINE = 240
_CONTEXT_CHARACTERS = 60
_MOST_LINES_MATCHED = 200

Opcode = tuple[str, int, int, int, int]


def lines_of(message: Message) -> list[str]:
    """Returns all that a person can change of a message. Reasoning is not part of that."""
    return [line for part in message.parts for line in _lines_of_part(part)]


def _lines_of_part(part: Part) -> Iterator[str]:
    match part:
        case Text():
            if part.name:
                yield f"({part.name})"
            yield from part.text.splitlines()
        case Attachment():
            yield f"({part.name or part.media_type})"
        case ToolResult():
            for inner in part.content:
                yield from _lines_of_part(inner)
        case ToolCall():
            yield f"→ {part.name}"
            yield from _lines_of_input(part.input)


def _lines_of_input(arguments: dict[str, Any] | str) -> Iterator[str]:
    if isinstance(arguments, str):
        yield from arguments.splitlines()
        return
    for name, value in arguments.items():
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        yield from f"{name}: {text}".splitlines()


def changed_lines(old: Message | None, new: Message | None) -> Iterator[str]:
    """Yields the removed and the added lines, each after its sign, with no lines of context."""
    before, after = (lines_of(message) if message else [] for message in (old, new))
    for tag, first, end, new_first, new_end in opcodes(before, after):
        if tag != "equal":
            removed, added = before[first:end], after[new_first:new_end]
            if len(removed) == len(added):
                pairs = list(map(_around_the_change, removed, added))
                removed, added = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
            yield from (f"-{line}" for line in removed)
            yield from (f"+{line}" for line in added)


def opcodes(before: list[str], after: list[str]) -> Iterator[Opcode]:
    """Compares lines, and yields what `SequenceMatcher.get_opcodes` does."""
    if (places := changed_in_place(before, after, _MOST_LINES_MATCHED)) is None:
        return iter(difflib.SequenceMatcher(None, before, after).get_opcodes())
    return opcodes_at(places, len(before))


def changed_in_place(old: list[str], new: list[str], most_matched: int) -> list[int] | None:
    """Returns the places that differ, or None if items may have moved and must be matched.

    Matching can take the square of the length, and a replacement leaves each item in its place.
    """
    if len(old) != len(new):
        return None
    places = list(compress(count(), map(ne, old, new)))
    has_none_moved = {old[at] for at in places}.isdisjoint(new[at] for at in places)
    return places if has_none_moved or len(old) > most_matched else None


def opcodes_at(places: list[int], length: int) -> Iterator[Opcode]:
    """Yields the opcodes for two sequences of this length that differ in these places."""
    start = end = 0
    for at in (*places, length + 1):
        if at > end:
            if end > start:
                yield "replace", start, end, start, end
            if (stop := min(at, length)) > end:
                yield "equal", end, stop, end, stop
            start = at
        end = at + 1


def _shared_start(old: str, new: str) -> int:
    differing = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _around_the_change(old: str, new: str) -> tuple[str, str]:
    """Leaves out most of what two long lines share at their ends."""
    if max(len(old), len(new)) <= _LONG_LINE:
        return old, new
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    start, cut = max(head - _CONTEXT_CHARACTERS, 0), max(tail - _CONTEXT_CHARACTERS, 0)

    def clipped(line: str) -> str:
        return f"{'…' if start else ''}{line[start : len(line) - cut]}{'…' if cut else ''}"

    return clipped(old), clipped(new)
