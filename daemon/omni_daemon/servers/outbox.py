"""What waits to be written to one client."""

import trio

from omni_protocol import limits

# A client that is this far behind has stopped reading. It can resume from its cursor.
_BACKLOG_BYTES = 16 * limits.MIB


class Outbox:
    def __init__(self) -> None:
        self._waiting: list[bytes] = []
        self._size = 0
        self._changed = trio.Event()
        self._closed = False
        self.overflow = trio.CancelScope()
        """Cancelled when the client falls too far behind."""

    def put(self, *chunks: bytes) -> None:
        if self._size > _BACKLOG_BYTES:
            self._waiting.clear()
            self.overflow.cancel()
        elif not self._closed:
            self._waiting += chunks
            self._size += sum(map(len, chunks))
            self._changed.set()

    def close(self) -> None:
        self._closed = True
        self._changed.set()

    async def take(self) -> bytes:
        """All that waits, as one write. Empty once it is closed."""
        if not self._waiting and not self._closed:
            self._changed = trio.Event()
            await self._changed.wait()
        data = b"".join(self._waiting)
        self._waiting, self._size = [], 0
        return data
