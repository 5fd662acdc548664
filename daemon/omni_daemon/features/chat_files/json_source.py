"""JSON values that remember their source text, so that untouched ones are written as they were."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from omni_protocol.decoding import without_half_pairs

_SPACE = re.compile(r"[ \t\r\n]*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPED_LETTER = re.compile(r"\\u(?!00[0-7])")
# Python refuses to read integers of some thousands of digits.
_DECODER = json.JSONDecoder(parse_int=lambda word: int(word) if len(word) < 640 else float(word))


class Source(NamedTuple):
    """A JSON value, and the span of `text` that it was parsed from."""

    text: str
    start: int
    end: int
    value: Any

    @property
    def spelling(self) -> str:
        return self.text[self.start : self.end]

    def items(self) -> list["Source"]:
        """Returns the items of a JSON array."""
        return list(self._children())

    def members(self) -> dict[str, "Source"]:
        """Returns the members of a JSON object."""
        children = self._children()
        return {key.value: next(children) for key in children}

    def _children(self) -> Iterator["Source"]:
        position = _skip(self.text, self.start + 1)
        while position < self.end - 1:
            child = _source_at(self.text, position)
            yield child
            position = _skip(self.text, _skip(self.text, child.end) + 1)  # Skips "," or ":".

    def valid_value(self) -> Any:
        """Returns the value without lone surrogates, which the store and the engines refuse."""
        if _SURROGATE.search(self.text, self.start, self.end):
            return json.loads(without_half_pairs(json.dumps(self.value)))
        return self.value


def parse(text: str) -> Source:
    """Raises `json.JSONDecodeError` for invalid JSON, and `RecursionError` for deep nesting."""
    document = _source_at(text, _skip(text, 0))
    if (end := _skip(text, document.end)) < len(text):
        raise json.JSONDecodeError("Extra data", text, end)
    return document


def _skip(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _source_at(text: str, start: int) -> Source:
    value, end = _DECODER.raw_decode(text, start)
    return Source(text, start, end, value)


def plain(value: Any) -> Any:
    return value.value if isinstance(value, Source) else value


class ListEditor:
    """Replaces the items of one array in a document, and keeps the document's layout."""

    def __init__(self, whole: Source, items: list[Source]) -> None:
        text = whole.text
        self._whole = whole
        self._ascii = text.isascii() and bool(_ESCAPED_LETTER.search(text))
        self._newline = "\r\n" if "\r\n" in text else "\n"
        colon = re.search(r'"\s*:( ?)', text)
        self._space = colon[1] if colon else " "
        self._before = {
            item.start: text[previous.end : item.start] for previous, item in pairwise(items)
        }
        outer = _margin(text, whole.start)
        if items:
            self._opening = text[whole.start + 1 : items[0].start]
            self._closing = text[items[-1].end : whole.end - 1]
            self._margin = _margin(text, items[0].start)
            inner = re.match(r"\{[ \t\r]*\n([ \t]*)", items[0].spelling)
            self._indent = inner[1].removeprefix(self._margin) if inner else None
        else:
            self._indent = outer or "  "
            self._margin = outer + self._indent
            self._opening, self._closing = self._newline + self._margin, self._newline + outer
        self._between = next(iter(self._before.values()), "," + (self._opening or self._space))

    def document(self, items: list[Any]) -> str:
        """Returns the new document. An item is any JSON value, and may contain a `Source`."""
        pieces = []
        for item in items:
            own = self._before.get(item.start) if isinstance(item, Source) else None
            pieces += [own or self._between, self._spell(item, self._margin)]
        inside = [self._opening, *pieces[1:], self._closing] if items else []
        text, start, end, _ = self._whole
        return "".join([text[: start + 1], *inside, text[end - 1 :]])

    def _spell(self, value: Any, margin: str) -> str:
        if isinstance(value, Source):
            return value.spelling
        if not (value and isinstance(value, dict | list)):
            return json.dumps(value, ensure_ascii=self._ascii)
        inner = margin + (self._indent or "")
        if isinstance(value, list):
            left, right, entries = "[", "]", [self._spell(item, inner) for item in value]
        else:
            left, right = "{", "}"
            entries = [
                f"{self._spell(key, inner)}:{self._space}{self._spell(item, inner)}"
                for key, item in value.items()
            ]
        if self._indent is None:
            return left + f",{self._space}".join(entries) + right
        line = self._newline + inner
        return left + line + f",{line}".join(entries) + self._newline + margin + right


def _margin(text: str, position: int) -> str:
    """Returns the indentation of the line that holds `position`."""
    start = text.rfind("\n", 0, position) + 1
    return text[start : _skip(text, start)]
