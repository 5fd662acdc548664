"""What all live sessions share."""

from dataclasses import dataclass

import trio

from omni_daemon.runtime.checkpoints import Checkpoints
from omni_daemon.runtime.hub import Hub
from omni_daemon.runtime.pool.pool import Pool
from omni_daemon.runtime.snapshots import Snapshots
from omni_daemon.runtime.transactions import Transactions
from omni_daemon.store import sessions
from omni_daemon.store.database import Database
from omni_daemon.store.sessions import StoredSession
from omni_daemon.system.config import ConfigFile
from omni_daemon.system.errors import TolerantNursery


@dataclass(frozen=True, kw_only=True)
class Resources:
    nursery: TolerantNursery
    config: ConfigFile
    database: Database
    transactions: Transactions
    checkpoints: Checkpoints
    hub: Hub
    pool: Pool
    snapshots: Snapshots
    stopping: trio.Event

    def record(self, session_id: str) -> StoredSession:
        with self.database.explaining_errors():
            return sessions.get(self.database.reader, session_id)
