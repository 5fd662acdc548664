"""Saving the replies that are streaming, all in one transaction, so that a crash loses little."""

from collections.abc import Callable
from contextlib import suppress

import trio

from omni_daemon.store import checkpoints
from omni_daemon.store.database import Database, Db
from omni_daemon.system.errors import TolerantNursery
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message

# A crash may cost a reply its last second. Half of that is left for a busy disk.
_SECONDS = 0.5


class Checkpoints:
    def __init__(
        self, nursery: TolerantNursery, database: Database, committing: trio.StrictFIFOLock
    ) -> None:
        self._nursery, self._database, self._committing = nursery, database, committing
        self._unsaved: dict[str, Callable[[], Message | None]] = {}

    def save_soon(self, session_id: str, reply: Callable[[], Message | None]) -> None:
        if not self._unsaved:
            self._nursery.start_soon(self._save)
        self._unsaved[session_id] = reply

    async def _save(self) -> None:
        await trio.sleep(_SECONDS)
        # The replies are read under the lock, so that none is saved after its message is.
        async with self._committing:
            unsaved, self._unsaved = self._unsaved, {}
            replies = {session_id: reply() for session_id, reply in unsaved.items()}

            def store(db: Db) -> None:
                for session_id, reply in replies.items():
                    checkpoints.save(db, session_id, reply)

            with suppress(OmniError):  # A full disk must not stop replies that are paid for.
                if any(replies.values()):
                    await self._database.write(store)
