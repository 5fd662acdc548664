"""The bytes that wait to be written to one client, with backpressure."""

import math

import trio

from omni_protocol import limits

# Answers have backpressure: past this, the client's next request is not read until it catches up.
_ANSWER_BYTES = limits.MIB
# Events cannot wait, so a client that stays this far behind is cut off, and can resume from
# its cursor. It gets a little time, because one large message puts any client behind.
_EVENT_BYTES = 16 * limits.MIB
_GRACE_SECONDS = 3


class Outbox:
    def __init__(self) -> None:
        self._waiting: list[bytes] = []
        self._answer_bytes = self._event_bytes = 0
        self._filled, self._emptied = trio.Event(), trio.Event()
        self._closed = False
        self.overflow = trio.CancelScope()
        """This scope is cancelled when the client has stopped reading its events."""

    def put_answer(self, line: bytes) -> None:
        if not self._closed:
            self._waiting.append(line)
            self._answer_bytes += len(line)
            self._filled.set()

    def put_event(self, data: bytes) -> None:
        if not self._closed:
            self._waiting.append(data)
            self._event_bytes += len(data)
            if self._event_bytes > _EVENT_BYTES and self.overflow.deadline == math.inf:
                self.overflow.deadline = trio.current_time() + _GRACE_SECONDS
            self._filled.set()

    async def wait_for_room(self) -> None:
        while self._answer_bytes > _ANSWER_BYTES:
            self._emptied = trio.Event()
            await self._emptied.wait()

    async def take(self) -> bytes:
        """Returns all that waits, for one write. It returns nothing once the outbox is closed."""
        if not self._waiting and not self._closed:
            self._filled = trio.Event()
            await self._filled.wait()
        data = b"".join(self._waiting)
        self._empty()
        return data

    def close(self) -> None:
        """Accepts no more. What already waits can still be taken."""
        self._closed = True
        self._filled.set()

    def discard(self) -> None:
        self.close()
        self._empty()

    def _empty(self) -> None:
        self._waiting, self._answer_bytes, self._event_bytes = [], 0, 0
        self.overflow.deadline = math.inf
        self._emptied.set()
