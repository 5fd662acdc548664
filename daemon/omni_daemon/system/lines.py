"""Reads lines from a trio stream: the socket, or an engine's output."""

from collections.abc import AsyncIterator

import trio

from omni_protocol import limits
from omni_protocol.lines import LineBuffer

# Thousands of lines can come in one read, and other tasks must get to run.
_LINES_AT_A_TIME = 16


class Lines(AsyncIterator[bytes]):
    def __init__(self, stream: trio.abc.ReceiveStream, limit: int = limits.FRAME_BYTES) -> None:
        self._stream = stream
        self._buffer = LineBuffer(limit)
        self._count = 0

    @property
    def unfinished(self) -> bytes:
        """The bytes after the last newline, once the stream has ended."""
        return self._buffer.unfinished

    async def __anext__(self) -> bytes:
        self._count += 1
        if self._count % _LINES_AT_A_TIME == 0:
            await trio.lowlevel.checkpoint()
        while (line := self._buffer.next_line()) is None:
            chunk = await self._stream.receive_some(limits.MIB // 4)
            if not chunk:
                raise StopAsyncIteration  # A last line with no newline was cut off.
            self._buffer.feed(chunk)
        return line
