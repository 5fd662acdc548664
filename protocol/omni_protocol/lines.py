"""Splits a stream of bytes into lines. It does no I/O, so every kind of stream can use it."""

from omni_protocol import limits
from omni_protocol.errors import OmniError


class LineBuffer:
    """Only the newline byte ends a line, because JSON may contain a bare U+2028."""

    def __init__(self, limit: int | None = None) -> None:
        self._limit = limit
        self._buffer = bytearray()
        self._searched = 0

    @property
    def unfinished(self) -> bytes:
        """The bytes that have not been returned as a line."""
        return bytes(self._buffer)

    def feed(self, chunk: bytes | bytearray) -> None:
        self._buffer += chunk

    def next_line(self) -> bytes | None:
        """Returns a line without its newline, or None if more bytes are needed.

        Raises `OmniError`, and discards the bytes, once an unfinished line exceeds the limit.
        """
        end = self._buffer.find(b"\n", self._searched)
        if end >= 0:
            line = bytes(memoryview(self._buffer)[:end])
            del self._buffer[: end + 1]
            self._searched = 0
            return line
        if self._limit is not None and len(self._buffer) > self._limit:
            self._buffer.clear()
            self._searched = 0
            raise OmniError("too_large", f"A line is over {self._limit // limits.MIB} MiB.")
        self._searched = len(self._buffer)
        return None
