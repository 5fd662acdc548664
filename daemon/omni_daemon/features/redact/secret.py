"""A secret in every form that a conversation may hold it in, and redacting it from values."""

import json
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar, cast
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from omni_protocol.messages import Attachment, Message, Opaque, Text, Thinking

T = TypeVar("T")

MARK = "[redacted]"
_IN_PLACE_OF_A_FILE = Text(f"{MARK} (an attachment)")

# A line of a key file, which turns up alone where the file is shown numbered or indented.
_KEY_LINE = re.compile(r"^[ \t]*(\S{20,})[ \t]*$", re.MULTILINE)
# A shorter piece next to a truncation gives little away, and may well be other text.
_LEAST_PIECE = 8
_LEAST_PIECE_AT_THE_END = 16
# omni and the engines mark truncated text in these ways.
_CUT_FOLLOWS = re.compile(r"\s{0,2}\[?(…|\.\.\.)")
_CUT_PRECEDES = re.compile(r"(…|\.\.\.)\]?\s{0,2}\Z")

# These fields hold ids, paths and enum values, which must stay. Every other field is searched.
_STRUCTURAL_FIELDS = frozenset(
    {"id", "call_id", "about", "first", "prompt", "parent", "rivals", "approval"}
    | {"kind", "role", "status", "state", "permissions", "thinking", "media_type"}
    | {"engine", "model", "answered_by", "cwd", "former_folders"}
)


def pieces_of(secret: str) -> list[str]:
    """Returns the secret, and those of its lines that are secrets by themselves."""
    secret = secret.replace("\r\n", "\n")
    return list(dict.fromkeys([secret, *_KEY_LINE.findall(secret)]))


def spellings_of(piece: str) -> set[str]:
    """Returns it as typed, with CRLF, on one line, URL-encoded, and JSON-escaped up to twice."""
    found = {piece, piece.replace("\n", "\r\n"), " ".join(piece.split()), quote(piece, safe="")}
    for _ in range(2):
        found |= {_in_json(each, is_ascii=flag) for each in found for flag in (False, True)}
    return found | {each.replace("/", "\\/") for each in (piece, _in_json(piece, is_ascii=True))}


def _in_json(text: str, *, is_ascii: bool = False) -> str:
    return json.dumps(text, ensure_ascii=is_ascii)[1:-1]


def _in_base64(piece: str) -> Iterator[str]:
    """Yields, for each of three alignments, the characters that its neighbours do not affect."""
    for shift in range(3):
        data = bytes(shift) + piece.encode()
        yield b64encode(data).decode()[-(-shift * 4 // 3) : len(data) * 4 // 3]


class Secret:
    def __init__(self, pieces: Iterable[str]) -> None:
        pieces = list(pieces)
        self._encoded = {form for piece in pieces for form in _in_base64(piece)}
        spelled = {form for piece in pieces for form in spellings_of(piece)}
        self.forms = sorted(spelled | self._encoded, key=len, reverse=True)
        self._least = {piece: min(_LEAST_PIECE, max(len(piece) // 2, 4)) for piece in pieces}
        ends = {end for piece, n in self._least.items() for end in (piece[:n], piece[-n:])}
        signs = {*ends, *(form for form in self.forms if not any(end in form for end in ends))}
        self._signs = {form.encode() for sign in signs for form in (sign, _in_json(sign))}

    def may_be_in(self, data: bytes) -> bool:
        """Tests text or JSON quickly. It can give a false positive, but never a false negative."""
        return any(sign in data for sign in self._signs)

    def is_in(self, value: object) -> bool:
        return self.redacted(value) != value

    def redacted(self, value: T) -> T:
        """Returns a copy of text, JSON-like data or a struct, with `MARK` for the secret."""
        return cast(T, self._redacted(value))

    def _redacted(self, value: Any) -> Any:
        match value:
            case str():
                return self._redacted_text(value)
            case int() | float() if self.is_in(digits := str(value)):
                return self._redacted_text(digits)
            case list() | tuple():
                return type(value)(map(self._redacted, value))
            case dict():
                return {self._redacted(key): self._redacted(each) for key, each in value.items()}
            case Attachment() if self.is_in(value.data):
                return _IN_PLACE_OF_A_FILE
            case Thinking() if self.is_in((value.text, value.signature)):
                return Thinking(self._redacted_text(value.text))
            case Message():
                # With a mark in its base64, a picture in an opaque item would be refused.
                parts = tuple(part for part in value.parts if not self._is_in_opaque_file(part))
                if parts != value.parts:
                    value = replace(value, parts=parts or (_IN_PLACE_OF_A_FILE,))
                return self._redacted_fields(value)
            case Struct():
                return self._redacted_fields(value)
        return value

    def _redacted_fields(self, value: Struct) -> Struct:
        fields = {
            name: getattr(value, name) for name in {*value.__struct_fields__} - _STRUCTURAL_FIELDS
        }
        words = {name: each for name, each in fields.items() if not isinstance(each, int | float)}
        return replace(value, **{name: self._redacted(each) for name, each in words.items()})

    def _is_in_opaque_file(self, part: object) -> bool:
        data = repr(part.data) if isinstance(part, Opaque) else ""
        return any(form in data for form in self._encoded)

    def _redacted_text(self, text: str) -> str:
        for form in self.forms:
            text = text.replace(form, MARK)
        for piece, least in self._least.items():
            text = _marked(text, _starts_before_cuts(text, piece, least))
            text = _marked(text, _ends_after_cuts(text, piece, least))
        return text


def _starts_before_cuts(text: str, piece: str, least: int) -> Iterator[tuple[int, int]]:
    for start in _positions(text, piece[:least]):
        end = start + _common_prefix_length(piece, text[start : start + len(piece)])
        was_interrupted = end == len(text) and end - start >= _LEAST_PIECE_AT_THE_END
        if was_interrupted or _CUT_FOLLOWS.match(text, end):
            yield start, end


def _ends_after_cuts(text: str, piece: str, least: int) -> Iterator[tuple[int, int]]:
    for position in _positions(text, piece[-least:]):
        end = position + least
        before = text[max(end - len(piece), 0) : end]
        start = end - _common_prefix_length(piece[::-1], before[::-1])
        if _CUT_PRECEDES.search(text, max(start - 6, 0), start):
            yield start, end


def _common_prefix_length(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((position for position, (a, b) in pairs if a != b), min(len(one), len(other)))


def _positions(text: str, wanted: str) -> Iterator[int]:
    position = -1
    while (position := text.find(wanted, position + 1)) >= 0:
        yield position


def _marked(text: str, spans: Iterable[tuple[int, int]]) -> str:
    between, done = [], 0
    for start, end in spans:
        if start >= done:
            between.append(text[done:start])
        done = max(done, end)
    return MARK.join([*between, text[done:]])
