"""Giving memory back to the system once the daemon has been quiet for a while."""

import gc
import math
from collections.abc import Callable

import trio

from omni_protocol import linux

_QUIET_SECONDS = 5


class Trimmer:
    """The C library keeps what a long history took, in case it is needed again."""

    def __init__(self, nursery: trio.Nursery, is_streaming: Callable[[], bool]) -> None:
        self._nursery, self._is_streaming = nursery, is_streaming
        self._due = math.inf

    def trim_when_quiet(self) -> None:
        if self._due == math.inf:
            self._nursery.start_soon(self._run)
        self._due = trio.current_time() + _QUIET_SECONDS

    async def _run(self) -> None:
        while trio.current_time() < self._due:
            await trio.sleep_until(self._due)
        self._due = math.inf
        # A collection would make a reply stutter, and the end of its turn asks again.
        if not self._is_streaming():
            await trio.to_thread.run_sync(_trim)


def _trim() -> None:
    gc.collect()  # It also empties Python's lists of spare objects, which keep whole arenas.
    linux.trim_heap()
