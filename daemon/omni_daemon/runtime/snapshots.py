"""The daemon's snapshots: recovering after a crash, reclaiming space and erasing secrets."""

import os
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio

from omni_daemon.store import file_effects, idempotency_keys
from omni_daemon.store.database import Database
from omni_daemon.system.errors import TolerantNursery, contained, log_failure
from omni_daemon.workspace.capture import FileSnapshot
from omni_daemon.workspace.checkout import Checkout
from omni_daemon.workspace.workspaces import Workspaces
from omni_daemon.workspace.worktrees import Worktree
from omni_protocol.errors import OmniError

# This is long enough for a snapshot that was just taken to have reached the store.
_RECLAIM_DELAY_SECONDS = 5


class Snapshots:
    def __init__(self, nursery: trio.Nursery, database: Database, folder: Path) -> None:
        self.workspaces = Workspaces(str(folder))
        self.overlaps: dict[object, tuple[str, set[str]]] = {}
        """By running turn: its checkout, and those that other turns have run in meanwhile."""
        self.named: dict[str, list[str]] = {}
        """By session, the left-out files that it was last told of."""
        self._nursery, self._database = TolerantNursery(nursery), database
        self._outlasting = nursery
        self._reclaim_is_due = False

    async def recover(self) -> None:
        """A change to files stands if the transaction that went with it left its receipt."""
        db = self._database.reader
        recorded = [
            label for label in self.workspaces.unfinished() if idempotency_keys.find(db, label)
        ]
        # It is tried again whenever that repository is used.
        with contained("Recovering a restore of files"):
            await self.workspaces.recover(recorded)
        for worktree in self.workspaces.worktrees():
            # A daemon died while making it, or someone has deleted it.
            is_abandoned = worktree.owner is None or not os.path.isdir(worktree.root)
            if is_abandoned and not file_effects.sessions_within(db, worktree.root):
                self._nursery.start_soon(self._remove_abandoned, worktree)
        self.reclaim_soon()

    async def _remove_abandoned(self, worktree: Worktree) -> None:
        if worktree.is_being_made or not os.path.isdir(worktree.root):
            await self.workspaces.remove_worktree(worktree)
        elif not worktree.is_given_away:
            with suppress(OmniError):  # What cannot be checked stays.
                await self.workspaces.remove_if_safe(worktree, os.environ)

    async def take_in_turn(
        self,
        checkout: Checkout,
        cwd: str | None = None,
        *,
        others: Collection[str] = (),
        gone: Sequence[str] = (),
        ignored: Collection[bytes] = (),
        before_ns: int | None = None,
    ) -> FileSnapshot:
        """Returns once the files have been read, since an engine need not wait for the disk."""
        take = partial(self.workspaces.snapshot, checkout, cwd, others, gone, ignored, before_ns)
        read: list[FileSnapshot] = []

        async def run(task_status: trio.TaskStatus[None]) -> None:
            def on_read(taken: FileSnapshot) -> None:
                read.append(taken)
                task_status.started()

            try:
                await take(more_to_come=True, on_read=on_read)
            except Exception as error:
                if not read:
                    raise
                log_failure("Storing a snapshot", error)  # It now counts as one that is gone.

        await self._outlasting.start(run)
        return read[0]

    def rest_soon(self, checkout: Checkout) -> None:
        self._nursery.start_soon(self.workspaces.rest, checkout)

    def reclaim_soon(self) -> None:
        if not self._reclaim_is_due and self.workspaces.has_snapshots():
            self._reclaim_is_due = True
            self._nursery.start_soon(self._reclaim)

    async def _reclaim(self) -> None:
        await trio.sleep(_RECLAIM_DELAY_SECONDS)
        self._reclaim_is_due = False
        since = time.time_ns() - _RECLAIM_DELAY_SECONDS * 10**9
        wanted = await self._database.read(file_effects.wanted)
        restored = await self._database.read(file_effects.restored)
        if not await self.workspaces.reclaim(wanted, since, restored):
            self.reclaim_soon()

    async def redact(self, secret: str, *, erase: bool) -> int:
        """Counts the snapshots that hold `secret`. `erase` removes them, and any stray copy.

        The user's own files and worktrees are not changed, so a later snapshot may hold it again.
        """
        return len(await self.workspaces.holding(secret.encode(), erase=erase))
