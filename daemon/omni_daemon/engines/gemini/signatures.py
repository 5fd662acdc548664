"""Thought signatures, by which the model gets its earlier reasoning back. No I/O.

A reply keeps them in an `Opaque` part, so they are left out where the history before it changed.
Gemini seldom files them with a session, so live turns take them from its record of responses.
"""

import json
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.engines.gemini.records import Piece, as_recorded
from omni_protocol.decoding import decode_json
from omni_protocol.messages import Message, Opaque, Part

# Gemini puts this on a call that has no signature.
_PLACEHOLDER = "skip_thought_signature_validator"


class _Signatures(Struct, rename={"text": "text_signature", "calls": "call_signatures"}):
    text: str | None
    calls: list[str | None]


class _Content(Struct):
    parts: list[Piece] = []


class _Candidate(Struct):
    content: _Content | None = None


class _Chunk(Struct):
    candidates: list[_Candidate] = []


class _Streamed(Struct):
    response: list[_Chunk]


def as_parts(pieces: Sequence[Piece]) -> list[Opaque]:
    """Returns the part that keeps the signatures of a reply's pieces, if they have any."""

    def real(piece: Piece) -> str | None:
        return None if piece.thought_signature == _PLACEHOLDER else piece.thought_signature

    # Gemini joins the pieces of a text, and keeps only the signature of the first.
    text = next((real(piece) for piece in pieces if piece.text and not piece.thought), None)
    calls = [real(piece) for piece in pieces if piece.function_call]
    return [Opaque(msgspec.to_builtins(_Signatures(text, calls)))] if text or any(calls) else []


def _of(part: Part) -> _Signatures | None:
    if isinstance(part, Opaque):
        with suppress(msgspec.ValidationError):
            return msgspec.convert(part.data, _Signatures)
    return None


def is_signature(part: Part) -> bool:
    return _of(part) is not None


def sign(pieces: Sequence[Piece], message: Message) -> None:
    """Puts a message's signatures on the pieces that were made of it."""
    for signatures in filter(None, map(_of, message.parts)):
        if text := next((piece for piece in pieces if piece.text), None):
            text.thought_signature = signatures.text
        calls = [piece for piece in pieces if piece.function_call]
        if len(calls) == len(signatures.calls):
            for call, signature in zip(calls, signatures.calls, strict=True):
                call.thought_signature = signature


class Responses:
    """What the model answered in one turn, to sub-agents too. A reply is found by its content."""

    def __init__(self) -> None:
        self._unclaimed = defaultdict[Hashable, deque[list[Opaque]]](deque)

    def feed(self, line: bytes) -> None:
        try:
            chunks = decode_json(line, _Streamed).response
        except ValueError:
            return  # It answers a side request, such as a count of tokens.
        contents = (each.content for chunk in chunks for each in chunk.candidates[:1])
        pieces = [piece for content in contents if content for piece in content.parts]
        text = "".join(piece.text or "" for piece in pieces if not piece.thought)
        calls = filter(None, (piece.function_call for piece in pieces))
        key = _key(text, ((call.name, call.args or {}) for call in calls))
        self._unclaimed[key].append(as_parts(pieces))

    def signed(self, message: Message) -> Message:
        if message.role != "assistant":
            return message
        found = self._unclaimed[_key(message.text, ((c.name, c.input) for c in message.calls))]
        parts = found.popleft() if found else []
        if any(map(is_signature, message.parts)):
            return message
        return replace(message, parts=(*message.parts, *parts))


def _key(text: str, calls: Iterable[tuple[str, Any]]) -> Hashable:
    return as_recorded(text), json.dumps(list(calls), sort_keys=True)
