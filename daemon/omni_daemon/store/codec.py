"""Encoding structs for the store. Nothing goes in that could not be read back."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import apsw
import msgspec

from omni_protocol import limits
from omni_protocol.errors import OmniError
from omni_protocol.messages import Compaction, Message, Opaque, ToolCall, expansion_of

T = TypeVar("T")


class Codec(Generic[T]):
    def __init__(self, as_type: Any) -> None:
        self._decode: Callable[[bytes], T] = msgspec.json.Decoder(as_type).decode

    def encode(self, value: T) -> bytes:
        """Checks by decoding again, since msgspec does not check the fields of a new struct."""
        for data in _free_form(value):
            _require_shallow(data)
        try:
            self._decode(body := msgspec.json.encode(value))
        except (msgspec.ValidationError, UnicodeEncodeError) as error:
            message = f"A malformed message or setting was not stored: {error}."
            raise OmniError("usage", message) from None
        return body

    def decode(self, body: bytes) -> T:
        try:
            return self._decode(body)
        except (msgspec.DecodeError, UnicodeDecodeError, TypeError):
            # SQLite has no checksums, so damage inside a value shows only here.
            raise apsw.CorruptError("a record in it cannot be read") from None


def _free_form(value: object) -> Iterator[object]:
    """Yields the values in an entry that may be any JSON."""
    if isinstance(value, Message):
        for part in value.parts:
            if isinstance(part, ToolCall):
                yield part.input
            elif isinstance(part, Opaque):
                yield part.data
            elif expansion := expansion_of(part):
                yield expansion.record
    elif isinstance(value, Compaction):
        for message in value.replacement:
            yield from _free_form(message)


def _require_shallow(data: object) -> None:
    """Decoding once is no proof, since how deep a parser can go depends on its caller's stack."""
    level = [data]
    for _ in range(limits.NESTING + 1):
        holders = [each for each in level if isinstance(each, dict | list | tuple)]
        if not holders:
            return
        level = [
            inner
            for holder in holders
            for inner in (holder.values() if isinstance(holder, dict) else holder)
        ]
    message = f"A tool's input or an engine's item is nested over {limits.NESTING} levels deep."
    raise OmniError("too_large", message)
