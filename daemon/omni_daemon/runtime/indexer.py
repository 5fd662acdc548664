"""Keeping the search index up with the store, a little behind it and out of everyone's way."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import trio

from omni_daemon.runtime.memory import Trimmer
from omni_daemon.store import search_index
from omni_daemon.store.database import Database
from omni_daemon.system.errors import contained

# A turn's commits come in a burst, and its engine needs the processor first.
_DELAY_SECONDS = 2
_PAUSE_SECONDS = 0.25


class Indexer:
    def __init__(self, nursery: trio.Nursery, database: Database, trimmer: Trimmer) -> None:
        self._nursery, self._database, self._trimmer = nursery, database, trimmer
        self._batch = trio.StrictFIFOLock()
        self._is_due = self._is_running = self._may_have_gaps = False
        self._first = 0
        """The shards before this one are complete."""

    def catch_up_soon(self) -> None:
        self._is_due = True
        if not self._is_running:
            self._is_running = True
            self._nursery.start_soon(self._run)

    def fill_gaps_soon(self) -> None:
        """Looks at every shard again, as one may have been deleted or left unfinished."""
        self._may_have_gaps = True
        self.catch_up_soon()

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """For a transaction that calls `search_index.forget`. Afterwards the gaps are filled."""
        async with self._batch:
            self.fill_gaps_soon()
            yield

    async def _run(self) -> None:
        while self._is_due:
            await trio.sleep(_DELAY_SECONDS)
            self._is_due = False
            with contained("Indexing"):  # Search would still find everything, more slowly.
                while await self._take_batch():
                    pass
        self._is_running = False
        self._trimmer.trim_when_quiet()  # Every commit leads here, so this covers turns too.

    async def _take_batch(self) -> bool:
        # Threads share Python's lock, so a request would take twice as long beside this work.
        while self._database.is_in_use:
            await trio.sleep(_PAUSE_SECONDS)
        async with self._batch:
            if self._may_have_gaps:
                self._first, self._may_have_gaps = 0, False
            shard = await self._database.read(partial(search_index.catch_up, first=self._first))
            self._first = shard or self._first
        return shard is not None
