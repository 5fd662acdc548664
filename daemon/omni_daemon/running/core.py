"""What all running sessions share: the store, the subscribers and the engines."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import trio

from omni_daemon.config import ConfigFile
from omni_daemon.faults import TolerantNursery
from omni_daemon.running.checkpoints import Checkpoints
from omni_daemon.running.hub import Hub, Listener
from omni_daemon.running.indexing import Indexer
from omni_daemon.running.pool import Pool
from omni_daemon.running.snapshots import Snapshots
from omni_daemon.store import records
from omni_daemon.store.database import Database, Db
from omni_daemon.store.records import Record
from omni_daemon.store.writer import Transaction, Writer
from omni_daemon.tuning import Tidier
from omni_protocol.errors import OmniError
from omni_protocol.events import Event

T = TypeVar("T")

_RETRY_SECONDS = 1


class Core:
    def __init__(
        self,
        nursery: trio.Nursery,
        config: ConfigFile,
        database: Database,
        after_commit: Callable[[Writer], None],
    ) -> None:
        self.nursery = TolerantNursery(nursery)
        self.config = config
        self.database = database
        self.folder = Path(database.path).parent
        self.hub = Hub()
        self.pool = Pool(nursery, config, database, self.folder / "engines")
        self.snapshots = Snapshots(nursery, database, self.folder)
        self.tidier = Tidier(nursery)
        self.indexer = Indexer(nursery, database, self.tidier.postpone)
        self.stopping = trio.Event()
        self.committing = trio.StrictFIFOLock()
        """Held from a write until its events are out. Under it, store and subscribers agree."""
        self.checkpoints = Checkpoints(self.nursery, database, self.committing)
        self._after_commit = after_commit

    def record(self, session_id: str) -> Record:
        with self.database.explaining_errors():
            return records.get(self.database.glance, session_id)

    async def transact(
        self, operation: Callable[[Transaction], T], follower: Listener | None = None
    ) -> T:
        """Commits `operation`, then publishes its events and starts the turns that it dispatched.

        `operation` runs in a thread. No other task runs between the publishing and the return.
        `follower` is subscribed to the sessions that it opened, in time to hear those events.
        """

        def run(db: Db) -> tuple[T, list[Event], list[Writer]]:
            transaction = Transaction(db)
            return operation(transaction), transaction.finish(), [*transaction.writers.values()]

        async with self.committing:
            result, events, writers = await self.database.write(run)
            if follower:
                for writer in writers:
                    self.hub.subscribe(follower, writer.id)
            self.hub.publish(events)
            for writer in writers:
                self._after_commit(writer)
            self.indexer.catch_up_soon()
            self.tidier.postpone()
        return result

    async def update(self, session_id: str, operation: Callable[[Writer], T]) -> T:
        return await self.transact(lambda transaction: operation(transaction.open(session_id)))

    async def update_when_possible(self, session_id: str, operation: Callable[[Writer], T]) -> T:
        """For a change that must happen, after it has failed once, as on a full disk."""
        while True:
            await trio.sleep(_RETRY_SECONDS)
            with suppress(OmniError):
                return await self.update(session_id, operation)
