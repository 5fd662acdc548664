"""The SQLite file, which is reached through `write`, `read` or `reader`.

Store functions are synchronous and take a connection. A whole operation runs in one call to a
worker thread, so a cancellation can never leave a transaction half done.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import apsw
import trio

from omni_daemon.store import schema
from omni_daemon.system.atomic_write import replacing
from omni_daemon.system.file_permissions import shut_out_others
from omni_protocol.errors import OmniError

T = TypeVar("T")
Db = apsw.Connection

_BUSY_MILLISECONDS = 5000
_MOST_READERS = 40


def _atomically(db: Db, operation: Callable[[Db], T]) -> T:
    with db:
        result = operation(db)
    return result  # noqa: RET504 (to mypy, apsw's `with` might swallow an error)


def _no_room(path: str, error: apsw.Error) -> OmniError:
    hint = "Free some space on that disk, then try again."
    return OmniError("store", f"Cannot write {path}: {error}.", hint)


def _migrate(db: Db, found: int) -> None:
    with db:
        for number, step in enumerate(schema.MIGRATIONS[found:], found):
            db.execute(step)
            for function in schema.FUNCTIONS.get(number, ()):
                function(db)
        db.pragma("application_id", schema.APPLICATION_ID)
        db.pragma("user_version", len(schema.MIGRATIONS))


def _copy(source: Db, path: str, *, must_be_sound: bool = False) -> None:
    """Writes a private copy, which takes its name only once all of it is on the disk."""
    target = Path(path)
    with (
        replacing(target, draft=target.with_name(f".{target.name}.unfinished")) as draft,
        closing(apsw.Connection(str(draft))) as copy,
    ):
        copy.pragma("journal_mode", "off")
        with copy.backup("main", source, "main") as backup:
            backup.step()
        if must_be_sound and (verdict := copy.pragma("quick_check", 1)) != "ok":
            raise apsw.CorruptError(verdict.rpartition("\n")[2])
        # Changing this later, in place, is the one step that a crash could leave half done.
        copy.pragma("journal_mode", "wal")


class Database:
    def __init__(self, path: str) -> None:
        self.path = path
        with self.explaining_errors():
            if not os.path.lexists(path):
                self._create()
            _make_logs_writable(path)
            found = _read_format(path)
            shut_out_others(path)
            self._file = os.stat(path)
            self._writer = _connect(self.path, apsw.SQLITE_OPEN_READWRITE)
            self._writer.pragma("journal_mode", "wal")
            self._writer.pragma("synchronous", "full")
            self._writer.pragma("foreign_keys", True)
            self._writer.pragma("secure_delete", True)
            if found < len(schema.MIGRATIONS):
                _copy(self._writer, f"{path}.format-{found}.backup")
                _migrate(self._writer, found)
            self.reader = _connect(self.path, apsw.SQLITE_OPEN_READONLY)
            """This is for reads that are too quick for a thread. Only the event loop may use it."""
        self._one_writer = trio.CapacityLimiter(1)
        self._readers = trio.CapacityLimiter(_MOST_READERS)

    @property
    def is_in_use(self) -> bool:
        """Whether a thread is reading or writing it."""
        return bool(self._one_writer.borrowed_tokens or self._readers.borrowed_tokens)

    async def write(self, operation: Callable[[Db], T]) -> T:
        """Runs `operation` as one durable transaction."""

        def transact() -> T:
            self._require_in_place()
            with self.explaining_errors():
                return _atomically(self._writer, operation)

        return await trio.to_thread.run_sync(transact, limiter=self._one_writer)

    async def read(self, operation: Callable[[Db], T], is_short: bool = False) -> T:
        """Runs a read in one transaction, without delaying writes. A short one needs no thread."""
        if is_short:
            with self.explaining_errors():
                return _atomically(self.reader, operation)

        def transact() -> T:
            self._require_in_place()
            with (
                self.explaining_errors(),
                closing(_connect(self.path, apsw.SQLITE_OPEN_READONLY)) as db,
            ):
                return _atomically(db, operation)

        return await trio.to_thread.run_sync(transact, limiter=self._readers)

    async def back_up(self, path: str) -> None:
        """Makes a consistent copy of the store while writes go on."""

        def copy(db: Db) -> None:
            try:
                _copy(db, path, must_be_sound=True)
            except (apsw.FullError, apsw.IOError) as error:
                raise _no_room(path, error) from error

        await self.read(copy)

    async def empty_log(self) -> bool:
        """Erases deleted rows from the write-ahead log. Returns False if a reader holds them."""

        def checkpoint() -> bool:
            self._writer.set_busy_timeout(0)  # To wait for a reader would hold up every write.
            try:
                with self.explaining_errors():
                    return not self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").get[0]
            finally:
                self._writer.set_busy_timeout(_BUSY_MILLISECONDS)

        return await trio.to_thread.run_sync(checkpoint, limiter=self._one_writer)

    async def release_memory(self) -> None:
        """Empties the caches of pages, which fill again from the system's."""
        self.reader.release_memory()
        await trio.to_thread.run_sync(self._writer.release_memory, limiter=self._one_writer)

    def close(self) -> None:
        self.reader.close()
        self._writer.close()

    def _require_in_place(self) -> None:
        """SQLite would go on writing to a deleted file, and all that it wrote would be lost."""
        with suppress(FileNotFoundError):
            if os.path.samestat(os.stat(self.path), self._file):
                return
        message = f"{self.path} was moved, replaced or deleted while the daemon ran."
        raise OmniError("store", message, "Put it back, or run `omni daemon stop`.")

    def _create(self) -> None:
        """The file appears atomically, so an empty file in its place is always damage."""
        if os.path.exists(log := f"{self.path}-wal") and os.path.getsize(log):
            message = f"{self.path} is missing, and {log} holds its latest changes."
            raise OmniError("store", message, "Put it back, or move both away to start afresh.")
        with closing(apsw.Connection(":memory:")) as blank:
            _migrate(blank, 0)
            _copy(blank, self.path)

    def explaining_errors(self) -> AbstractContextManager[None]:
        return explaining_errors(self.path)


def verify(path: str) -> None:
    """Reads a whole store without changing it, and raises `OmniError` if it is not sound."""
    with explaining_errors(path):
        _read_format(path)
        with closing(_connect(path, apsw.SQLITE_OPEN_READONLY)) as db:
            if (verdict := db.execute("PRAGMA quick_check(1)").get) != "ok":
                raise apsw.CorruptError(verdict.splitlines()[-1])


def _connect(path: str, flags: int) -> Db:
    db = apsw.Connection(path, flags=flags)
    db.set_busy_timeout(_BUSY_MILLISECONDS)
    return db


def _make_logs_writable(path: str) -> None:
    """SQLite gives its logs the store's mode, so they stay read-only when it no longer is."""
    for suffix in ("-wal", "-shm"):
        with suppress(OSError):
            os.chmod(path + suffix, 0o600)


def _read_format(path: str) -> int:
    """Opens the store read-only, so that one which is refused stays as it is."""
    if not os.path.getsize(path):
        raise apsw.CorruptError("it is empty")
    with closing(_connect(path, apsw.SQLITE_OPEN_READONLY)) as db:
        found: int = db.pragma("user_version")
        if db.pragma("application_id") != schema.APPLICATION_ID:
            hint = "Move it away, or set OMNI_HOME to another folder."
            raise OmniError("store", f"{path} is not an omni store.", hint)
    if found > len(schema.MIGRATIONS):
        message = (
            f"{path} was written by a newer omni "
            f"(format {found}; this one knows {len(schema.MIGRATIONS)})."
        )
        raise OmniError("store", message, "Upgrade omni. The store was not touched.")
    return found


@contextmanager
def explaining_errors(path: str) -> Iterator[None]:
    try:
        yield
    except (apsw.CorruptError, apsw.NotADBError) as error:
        hint = "omni never replaces it. `omni backup --help` says how to restore a backup."
        raise OmniError("store", f"{path} is damaged: {error}.", hint) from error
    except (apsw.FullError, apsw.IOError) as error:
        raise _no_room(path, error) from error
    except (apsw.ReadOnlyError, apsw.CantOpenError, apsw.BusyError) as error:
        hint = "Check that it and its folder are yours to write, and that no program holds it."
        raise OmniError("store", f"Cannot write {path}: {error}.", hint) from error
