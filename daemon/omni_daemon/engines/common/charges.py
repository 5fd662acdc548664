"""Reading the lines of a session file that count tokens."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

from omni_protocol.decoding import decode_json

T = TypeVar("T")


def lines_with(file: Iterable[bytes], shape: type[T], *words: bytes) -> Iterator[T]:
    """Decodes the lines that hold any of the words. An import reports the damaged ones itself."""
    for line in file:
        if any(word in line for word in words):
            with suppress(ValueError):
                yield decode_json(line, shape)
