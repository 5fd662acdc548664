"""Committing a change to the store, and publishing its events in the same step."""

from collections.abc import Callable
from typing import TypeVar

import trio

from omni_daemon.runtime.hub import Hub, Listener
from omni_daemon.runtime.indexer import Indexer
from omni_daemon.store.database import Database, Db
from omni_daemon.store.effects import Effect
from omni_daemon.store.writer import Changes, Transaction

T = TypeVar("T")


class Transactions:
    def __init__(self, database: Database, hub: Hub, indexer: Indexer) -> None:
        self._database, self._hub, self._indexer = database, hub, indexer
        self.lock = trio.StrictFIFOLock()
        """It is held from a write until its events are out, so that store and subscribers agree."""

    async def commit(
        self, operation: Callable[[Transaction], T], follower: Listener | None = None
    ) -> tuple[T, dict[str, list[Effect]]]:
        """Runs `operation` in a thread, and returns its result and each session's effects.

        No other task runs between the publishing and the return, so the caller can apply the
        effects before anyone acts on the events. `follower` is subscribed to the sessions that
        the operation opened, in time to hear those events.
        """

        def run(db: Db) -> tuple[T, Changes]:
            transaction = Transaction(db)
            return operation(transaction), transaction.finish()

        async with self.lock:
            result, changes = await self._database.write(run)
            if follower:
                for session_id in changes.effects:
                    self._hub.subscribe(follower, session_id)
            self._hub.publish(changes.events)
            self._indexer.catch_up_soon()
        return result, changes.effects
