"""Giving each snapshot archive to one task at a time."""

from collections import defaultdict
from collections.abc import AsyncIterator, Collection
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path

import trio

from omni_daemon.workspace import restore
from omni_daemon.workspace.archive import SnapshotArchive
from omni_daemon.workspace.capture import archive_name
from omni_daemon.workspace.threads import in_thread
from omni_protocol.errors import OmniError


class ArchiveLocks:
    """The archives in one folder. Locking one also finishes a change that a crash left in it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._locks: defaultdict[str, trio.StrictFIFOLock] = defaultdict(trio.StrictFIFOLock)
        self._cleaning: dict[str, trio.CancelScope] = {}
        self._recorded: Collection[str] = ()

    def names(self) -> list[str]:
        return sorted(folder.name for folder in self._folder.glob("*"))

    def unlocked(self, name: str) -> SnapshotArchive:
        """Returns an archive without waiting, for work that is safe while another task has it."""
        return SnapshotArchive(self._folder / name)

    def is_locked(self, name: str) -> bool:
        return self._locks[name].locked()

    @asynccontextmanager
    async def lock(
        self, name: str, cleaning: trio.CancelScope | None = None
    ) -> AsyncIterator[SnapshotArchive]:
        """A clean-up passes its scope as `cleaning`, and the next task to ask cancels it."""
        if running := self._cleaning.pop(name, None):
            running.cancel()
        if cleaning:
            self._cleaning[name] = cleaning
        async with self._locks[name]:
            archive = self.unlocked(name)
            # Nothing may see, or build on, a checkout that is half way through a change.
            if journal := restore.pending(archive):
                finish = restore.commit if journal.label in self._recorded else restore.roll_back
                await in_thread(finish, archive)
            yield archive

    def lock_for(self, *snapshots: str) -> AbstractAsyncContextManager[SnapshotArchive]:
        """Locks the one archive that holds all of these snapshots."""
        names = {archive_name(snapshot) for snapshot in snapshots}
        if len(names) > 1:
            raise OmniError("usage", "The files belong to different repositories.")
        return self.lock(names.pop())

    def unfinished(self) -> list[str]:
        journals = (restore.pending(self.unlocked(name)) for name in self.names())
        return [journal.label for journal in journals if journal]

    async def recover(self, recorded: Collection[str]) -> None:
        self._recorded = recorded
        for name in self.names():
            async with self.lock(name):
                pass
