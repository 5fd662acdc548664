"""Newline framing, for the socket and for the engines' output."""

from collections.abc import AsyncIterator

import trio

from omni_protocol import limits
from omni_protocol.errors import OmniError

# Thousands of lines can come in one read, and other sessions must get their turns.
_LINES_AT_A_TIME = 16


class Lines(AsyncIterator[bytes]):
    """The lines of a stream. Only the newline byte splits, since JSON may hold a bare U+2028."""

    def __init__(self, stream: trio.abc.ReceiveStream, limit: int = limits.FRAME_BYTES) -> None:
        self._stream = stream
        self._limit = limit
        self._buffer = bytearray()
        self._count = 0

    @property
    def unfinished(self) -> bytes:
        """Once the stream has ended, what came after its last newline."""
        return bytes(self._buffer)

    async def __anext__(self) -> bytes:
        self._count += 1
        if self._count % _LINES_AT_A_TIME == 0:
            await trio.lowlevel.checkpoint()
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            if searched > self._limit:
                self._buffer.clear()
                raise OmniError("too_large", f"A line is over {self._limit // limits.MIB} MiB.")
            chunk = await self._stream.receive_some(limits.MIB // 4)
            if not chunk:
                raise StopAsyncIteration  # A last line with no newline was cut off.
            self._buffer += chunk
        line = bytes(memoryview(self._buffer)[:end])
        del self._buffer[: end + 1]
        return line
