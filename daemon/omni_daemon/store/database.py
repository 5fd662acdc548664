"""The SQLite file, and the three ways to reach it.

Store functions are synchronous and take a connection. A whole operation runs in one thread hop,
so a cancellation can never leave a transaction half done.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TypeVar

import apsw
import trio

from omni_daemon.store import schema
from omni_protocol.errors import OmniError

T = TypeVar("T")
Db = apsw.Connection

_BUSY_MILLISECONDS = 5000


def _atomically(db: Db, operation: Callable[[Db], T]) -> T:
    with db:
        result = operation(db)
    return result  # noqa: RET504 (to mypy, apsw's `with` might swallow an error)


class Database:
    def __init__(self, path: str) -> None:
        self.path = path
        with self.explaining_errors():
            found = self._format_found()
            self._writer = self._connect(apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE)
            self._writer.pragma("journal_mode", "wal")
            self._writer.pragma("synchronous", "full")
            self._writer.pragma("foreign_keys", True)
            self._writer.pragma("secure_delete", True)
            self._migrate(found)
            self.glance = self._connect(apsw.SQLITE_OPEN_READONLY)
            """For reads that cost less than a thread hop. Only the event loop may use it."""
        self._one_writer = trio.CapacityLimiter(1)

    async def write(self, operation: Callable[[Db], T]) -> T:
        """Runs `operation` as one durable transaction."""

        def transact() -> T:
            with self.explaining_errors():
                return _atomically(self._writer, operation)

        return await trio.to_thread.run_sync(transact, limiter=self._one_writer)

    async def read(self, operation: Callable[[Db], T], is_short: bool = False) -> T:
        """Runs a read on one snapshot, without delaying writes. A short one skips the thread."""
        if is_short:
            return _atomically(self.glance, operation)

        def transact() -> T:
            with self.explaining_errors(), closing(self._connect(apsw.SQLITE_OPEN_READONLY)) as db:
                return _atomically(db, operation)

        return await trio.to_thread.run_sync(transact)

    async def empty_log(self) -> bool:
        """Erases the write-ahead log's copies of deleted rows. False if a reader holds them."""

        def checkpoint() -> bool:
            self._writer.set_busy_timeout(0)  # To wait for a reader would hold up every write.
            try:
                with self.explaining_errors():
                    return not self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").get[0]
            finally:
                self._writer.set_busy_timeout(_BUSY_MILLISECONDS)

        return await trio.to_thread.run_sync(checkpoint, limiter=self._one_writer)

    def close(self) -> None:
        self.glance.close()
        self._writer.close()

    def _connect(self, flags: int) -> Db:
        db = apsw.Connection(self.path, flags=flags)
        db.set_busy_timeout(_BUSY_MILLISECONDS)
        return db

    def _format_found(self) -> int:
        """Looks without writing, so that a store that is refused stays as it is."""
        try:
            db = self._connect(apsw.SQLITE_OPEN_READONLY)
        except apsw.CantOpenError:
            return 0
        with closing(db):
            found: int = db.pragma("user_version")
            is_empty = not db.execute("SELECT count(*) FROM sqlite_schema").get
            if not is_empty and db.pragma("application_id") != schema.APPLICATION_ID:
                hint = "Move it away, or set OMNI_HOME to another folder."
                raise OmniError("store", f"{self.path} is not an omni store.", hint)
        if found > len(schema.MIGRATIONS):
            message = (
                f"{self.path} was written by a newer omni "
                f"(format {found}; this one knows {len(schema.MIGRATIONS)})."
            )
            raise OmniError("store", message, "Upgrade omni. The store was not touched.")
        return found

    def _migrate(self, found: int) -> None:
        if found == len(schema.MIGRATIONS):
            return
        if found:
            copy = apsw.Connection(f"{self.path}.format-{found}.backup")
            with closing(copy), copy.backup("main", self._writer, "main") as backup:
                backup.step()
        with self._writer:
            for step in schema.MIGRATIONS[found:]:
                self._writer.execute(step)
            self._writer.pragma("application_id", schema.APPLICATION_ID)
            self._writer.pragma("user_version", len(schema.MIGRATIONS))

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (apsw.CorruptError, apsw.NotADBError) as error:
            hint = "omni leaves it as it is. Restore a backup, or move it away to start afresh."
            raise OmniError("store", f"{self.path} is damaged: {error}.", hint) from error
        except (apsw.FullError, apsw.IOError) as error:
            hint = "Free some space on that disk, then try again."
            raise OmniError("store", f"Cannot write {self.path}: {error}.", hint) from error
        except (apsw.ReadOnlyError, apsw.CantOpenError, apsw.BusyError) as error:
            hint = "Check that it and its folder are yours to write, and that no program holds it."
            raise OmniError("store", f"Cannot write {self.path}: {error}.", hint) from error
