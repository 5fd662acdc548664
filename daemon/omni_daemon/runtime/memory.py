"""Giving memory back to the system once the daemon has been quiet for a while."""

import gc
import math
import re
from collections.abc import Callable

import trio

from omni_daemon.store.database import Database
from omni_protocol import linux

_QUIET_SECONDS = 5


class Trimmer:
    """The C library keeps what a long history took, in case it is needed again."""

    def __init__(
        self, nursery: trio.Nursery, database: Database, is_streaming: Callable[[], bool]
    ) -> None:
        self._nursery, self._database, self._is_streaming = nursery, database, is_streaming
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
            await self._database.release_memory()
            await trio.to_thread.run_sync(_trim)


def _trim() -> None:
    # Python keeps a whole arena for one object, such as a compiled pattern, or one in its lists of
    # spare objects, which a collection empties.
    re.purge()
    gc.collect()
    linux.trim_heap()
