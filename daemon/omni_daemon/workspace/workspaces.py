"""The way in: every operation on snapshots and worktrees, one at a time per repository."""

import hashlib
import os
import time
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path

import trio
from msgspec.structs import replace

from omni_daemon.workspace import blame, cleanup, edit_patch, latest, merge, restore, worktrees
from omni_daemon.workspace.archive import Manifest, SnapshotArchive, Transition
from omni_daemon.workspace.archive_locks import ArchiveLocks
from omni_daemon.workspace.capture import Capture, FileSnapshot, archive_name
from omni_daemon.workspace.checkout import (
    Checkout,
    branch_of,
    enclosing_checkout,
    sparse_paths,
)
from omni_daemon.workspace.file_versions import blobs_of
from omni_daemon.workspace.last_copy import before_expiry, before_removal, kept_folder
from omni_daemon.workspace.last_copy.before_removal import UnsavedWork
from omni_daemon.workspace.merge import Attempt, MergePlan, MergeResult
from omni_daemon.workspace.paths import shown
from omni_daemon.workspace.records import load, save
from omni_daemon.workspace.scan import Scan, Scope
from omni_daemon.workspace.threads import in_thread
from omni_daemon.workspace.worktrees import Worktree
from omni_protocol.errors import OmniError
from omni_protocol.views import FileChange


class Workspaces:
    def __init__(self, data_folder: str) -> None:
        self._data = Path(os.path.realpath(data_folder))
        self._archives = ArchiveLocks(self._data / "snapshots")
        self._worktrees = self._data / "worktrees"
        self.kept = self._data / "kept"
        # Removals take turns. Two worktrees may hold the same commit, and if both were checked at
        # once, each would count on the other to keep it.
        self._removing = trio.StrictFIFOLock()
        # This has the time at which each snapshot was last given to a caller.
        self._handed_out: dict[str, int] = {}
        self._held: dict[tuple[str, str], latest.Held] = {}
        """By archive and checkout. Only the task that has the archive may use one."""

    # Snapshots

    async def snapshot(
        self,
        checkout: Checkout,
        cwd: str | None = None,
        others: Collection[str] = (),
        gone: Sequence[str] = (),
        ignored: Collection[bytes] = (),
        before_ns: int | None = None,
        *,
        more_to_come: bool = False,
        on_read: Callable[[FileSnapshot], None] | None = None,
    ) -> FileSnapshot:
        """Takes a snapshot for work in `cwd`, leaving out the nested checkouts in `others`.

        `gone` is recorded as `Manifest.gone`. The paths in `ignored` count as ignored, whatever
        git says of them now. `Capture.take` explains `before_ns`. With `more_to_come`, what it has
        seen stays in memory until `rest` is called. `on_read` gets the snapshot as soon as the
        files have been read. Whatever then uses it waits until it is on the disk.
        """
        scope = Scope(self._data, others, ignored)
        async with self._archives.lock(self.archive_name(checkout)) as archive:
            taken, _ = await in_thread(
                partial(
                    self._take,
                    archive,
                    checkout,
                    scope,
                    cwd,
                    gone,
                    before_ns,
                    more_to_come,
                    on_read,
                )
            )
            self._handed_out[taken.id] = time.time_ns()
            return taken

    async def rest(self, checkout: Checkout) -> None:
        """Moves what the last snapshot saw from memory to the disk."""
        async with self._archives.lock(self.archive_name(checkout)) as archive:
            await in_thread(self._rest, archive, checkout.root)

    def has_snapshots(self) -> bool:
        return bool(self._archives.names())

    def has(self, snapshot: str) -> bool:
        return self._archives.unlocked(archive_name(snapshot)).has(snapshot)

    async def manifest(self, snapshot: str) -> Manifest:
        async with self._archives.lock_for(snapshot) as archive:
            return await in_thread(archive.manifest, snapshot)

    async def changes(self, old: str, new: str) -> list[FileChange]:
        return await self.net_changes([] if old == new else [(old, new)])

    async def net_changes(self, steps: Sequence[Transition]) -> list[FileChange]:
        """Returns what the steps come to, without whatever changed between them."""
        if not steps:
            return []
        async with self._archives.lock_for(*steps[0]) as archive:
            return await in_thread(archive.changes, steps)

    async def patch(self, old: str, new: str) -> str:
        async with self._archives.lock_for(old, new) as archive:
            return await in_thread(archive.patch, old, new)

    async def authors(
        self, checkout: Checkout, steps: Sequence[blame.Step], path: bytes, content: bytes
    ) -> list[blame.Author]:
        """Returns the author of each line that a file has now."""
        async with self._archives.lock(self.archive_name(checkout)) as archive:
            return await in_thread(self._authors, archive, checkout, steps, path, content)

    # Changing a checkout

    async def attempt(self, worktree: Worktree, now: str, env: Mapping[str, str]) -> Attempt:
        sparse = await in_thread(sparse_paths, checkout_at(worktree.root, env).git)
        return Attempt(worktree.steps_to(now), sparse)

    async def preview(
        self, checkout: Checkout, steps: Sequence[Transition], attempt: Attempt | None = None
    ) -> MergeResult:
        async with self._lock_for_steps(checkout, all_steps(steps, attempt)) as archive:
            plan, _ = await in_thread(self._plan, archive, checkout, steps, attempt)
            return plan.outcome

    async def preview_patch(self, checkout: Checkout, steps: Sequence[Transition]) -> str:
        """Returns what `applying` would do to the files, as a unified diff."""
        async with self._lock_for_steps(checkout, steps) as archive:
            plan, _ = await in_thread(self._plan, archive, checkout, steps, None)
            return await in_thread(edit_patch.unified, archive, plan.edits)

    @asynccontextmanager
    async def applying(
        self,
        checkout: Checkout,
        steps: Sequence[Transition],
        label: str = "",
        stay: str = "",
        attempt: Attempt | None = None,
    ) -> AsyncIterator[MergeResult]:
        """Merges the steps into the checkout, unless the outcome has conflicts.

        The body records the change elsewhere, under `label`, and must not use this repository's
        snapshots. If it fails, or the daemon dies first (see `recover`), the files go back.
        The folder `stay` is not removed for being empty.
        """
        async with self._lock_for_steps(checkout, all_steps(steps, attempt)) as archive:
            plan, folders = await in_thread(self._plan, archive, checkout, steps, attempt)
            if plan.outcome.conflicts or not plan.edits:
                yield plan.outcome
                return
            root = os.fsencode(checkout.root)
            staying = os.path.relpath(os.fsencode(os.path.realpath(stay or root)), root)
            journal = restore.Journal(
                label=label,
                root=root,
                edits=plan.edits,
                folders=plan.folders,
                folders_before=folders,
                stay=staying,
            )
            if plan.copies:
                await in_thread(kept_folder.write, archive, plan.copies, Path(plan.outcome.copies))
            try:
                await in_thread(restore.begin, archive, journal)
                yield plan.outcome
            except BaseException:
                with trio.CancelScope(shield=True):
                    await in_thread(restore.roll_back, archive)
                raise
            restore.commit(archive)
            # A clean-up that has already asked the store does not know that these are now wanted.
            used = (snapshot for step in all_steps(steps, attempt) for snapshot in step)
            self._handed_out |= dict.fromkeys(used, time.time_ns())

    def unfinished(self) -> list[str]:
        """Lists the labels of the changes that were under way when a daemon died."""
        return self._archives.unfinished()

    async def recover(self, recorded: Collection[str] = ()) -> None:
        """Takes back each unfinished change, unless its label is among those `recorded`."""
        await self._archives.recover(recorded)

    # Worktrees

    def worktree(self, directory: str) -> Worktree | None:
        """Finds the worktree that holds `directory`, among those that omni made."""
        place = Path(os.path.realpath(directory))
        if self._worktrees not in place.parents:
            return None
        return load(self._record_file(place.relative_to(self._worktrees).parts[0]), Worktree)

    def worktrees(self) -> list[Worktree]:
        found = (load(file, Worktree) for file in sorted(self._worktrees.glob("*.about")))
        return [worktree for worktree in found if worktree]

    async def add_worktree(self, origin: Checkout, snapshot: str) -> Worktree:
        parent = self.worktree(origin.root)
        project = os.path.basename(parent.origin if parent else origin.root)
        root = self._worktrees / f"{project[:40]}-{os.urandom(4).hex()}"
        worktree = Worktree(
            root=str(root),
            origin=origin.root,
            repository=origin.repository,
            base=snapshot,
            branch=parent.branch if parent else await in_thread(branch_of, origin),
            is_being_made=True,
        )
        async with self._lock_for_steps(origin, [(snapshot, snapshot)]) as archive:
            try:
                await in_thread(self._fill, archive, origin, worktree)
            except BaseException:
                with trio.CancelScope(shield=True):
                    await in_thread(self._remove, worktree)
                raise
        return worktree

    def save(self, worktree: Worktree) -> None:
        save(self._record_file(worktree.root), worktree)

    async def unsaved_work(self, worktree: Worktree, env: Mapping[str, str]) -> UnsavedWork:
        """Returns what would be lost if the worktree were removed."""
        async with self._archives.lock_for(worktree.base) as archive:
            return await in_thread(self._unsaved_work, archive, worktree, env)

    async def remove_if_safe(self, worktree: Worktree, env: Mapping[str, str]) -> UnsavedWork:
        """Removes the worktree unless something would be lost, and returns what would be."""
        async with self._removing:
            found = await self.unsaved_work(worktree, env)
            if not found.names:
                move = before_removal.move_to_kept
                found.kept_in = await in_thread(move, worktree, found, self.kept)
                await self.remove_worktree(worktree)
            return found

    async def clear_away(self, worktree: Worktree, env: Mapping[str, str]) -> str | None:
        """Removes as much of the worktree as is safe. Returns the folder that has the rest."""
        async with self._removing:
            found = await self.unsaved_work(worktree, env)
            if found.history:
                return self.give_away(worktree)
            folder = await in_thread(before_removal.move_to_kept, worktree, found, self.kept)
            await self.remove_worktree(worktree)
            return folder

    def give_away(self, worktree: Worktree) -> str:
        """Makes the worktree the user's, so that omni never removes it. Returns its root."""
        self.save(replace(worktree, is_given_away=True))
        return worktree.root

    async def remove_worktree(self, worktree: Worktree) -> None:
        """Deletes it with all that it holds. That can take long, so the archive is not locked."""
        await in_thread(self._remove, worktree)

    # Dropping snapshots

    async def is_untidy(self, checkout: Checkout) -> bool:
        """Says whether the checkout's archive has grown enough to call for `reclaim`."""
        with suppress(OSError):  # A clean-up is deleting its files.
            archive = self._archives.unlocked(self.archive_name(checkout))
            return await trio.to_thread.run_sync(cleanup.is_untidy, archive)
        return False

    async def taken_away(self, restored: Mapping[Transition, str]) -> list[str]:
        """Lists the files that these steps replaced, and that only snapshots still hold."""
        paths: set[bytes] = set()
        for step, root in restored.items():
            async with self._archives.lock_for(*step) as archive:
                paths.update(await in_thread(before_expiry.taken_away, archive, step, root))
        return sorted(map(shown, paths))

    async def reclaim(
        self,
        wanted: Collection[str],
        since_ns: int,
        restored: Mapping[Transition, str] | None = None,
    ) -> bool:
        """Drops the snapshots that are neither `wanted` nor were handed out after `since_ns`.

        It returns False if it must be called again: it gives way at once to any other use of a
        repository's snapshots, and one that it has spared as new may never come to be wanted.
        """
        is_done = True
        for name in self._archives.names():
            if self._archives.is_locked(name):
                is_done = False
                continue
            with trio.CancelScope() as scope:
                async with self._archives.lock(name, cleaning=scope) as archive:
                    await self._reclaim(archive, wanted, since_ns, restored or {})
            is_done = is_done and not scope.cancelled_caught
        return is_done and self._handed_out.keys() <= {*wanted}

    async def _reclaim(
        self,
        archive: SnapshotArchive,
        wanted: Collection[str],
        since_ns: int,
        restored: Mapping[Transition, str],
    ) -> None:
        self._handed_out = {k: at for k, at in self._handed_out.items() if at >= since_ns}
        pinned = {s for each in self.worktrees() for step in each.steps_to(each.base) for s in step}
        await in_thread(cleanup.reclaim, archive, {*wanted, *self._handed_out}, pinned, restored)

    async def holding(self, secret: bytes, *, erase: bool = False) -> list[str]:
        """Lists the snapshots that hold `secret`. With `erase`, it deletes them and all stray
        copies.
        """
        found = []
        for name in self._archives.names():
            async with self._archives.lock(name) as archive:
                holders = await in_thread(cleanup.holders, archive, secret)
                if erase:
                    for _, root in [key for key in [*self._held] if key[0] == name]:
                        await in_thread(self._rest, archive, root)
                    await in_thread(cleanup.drop, archive, holders)
                    await in_thread(latest.drop_holding, archive, secret)
                found += holders
        return found

    # On worker threads

    def _take(
        self,
        archive: SnapshotArchive,
        checkout: Checkout,
        scope: Scope,
        cwd: str | None = None,
        gone: Sequence[str] = (),
        before_ns: int | None = None,
        more_to_come: bool = False,
        on_read: Callable[[FileSnapshot], None] | None = None,
    ) -> tuple[FileSnapshot, Scan]:
        root, key = checkout.root, (archive.folder.name, checkout.root)
        stays = more_to_come or key in self._held
        held = self._held.setdefault(key, latest.Held())
        folder = os.path.relpath(os.path.realpath(cwd), root) if cwd else "."
        try:
            capture = Capture(archive, checkout, scope, held)
            if capture.found.hides(os.fsencode(folder)):
                hint = "After `git init` there, omni keeps snapshots of it."
                raise OmniError("conflict", "git ignores the session's directory.", hint)
            taken = capture.take(gone, before_ns)
            if on_read:
                trio.from_thread.run_sync(on_read, taken)
            capture.publish()
            return taken, capture.found
        except BaseException:
            held.close()
            raise
        finally:
            if not stays:
                self._rest(archive, root)

    def _rest(self, archive: SnapshotArchive, root: str) -> None:
        if held := self._held.pop((archive.folder.name, root), None):
            with closing(held):
                if held.latest and os.path.isdir(root):
                    latest.save(archive, root, held.latest)

    def _authors(
        self,
        archive: SnapshotArchive,
        checkout: Checkout,
        steps: Sequence[blame.Step],
        path: bytes,
        content: bytes,
    ) -> list[blame.Author]:
        now = None
        # A file that the last step left no trace of may have been renamed since.
        last = [each.new for each in steps if each.new and archive.has(each.new)][-1:]
        if last and not blobs_of(archive, path, last):
            with suppress(OmniError):
                now = self._take(archive, checkout, Scope(self._data))[0].id
        return blame.authors_of(
            archive, steps, root=checkout.root, path=path, content=content, latest=now
        )

    def _plan(
        self,
        archive: SnapshotArchive,
        checkout: Checkout,
        steps: Sequence[Transition],
        attempt: Attempt | None,
    ) -> tuple[MergePlan, dict[bytes, int]]:
        found = Capture(archive, checkout, Scope(self._data)).found
        return merge.plan(archive, checkout, found, steps, attempt), found.folder_permissions

    def _unsaved_work(
        self, archive: SnapshotArchive, worktree: Worktree, env: Mapping[str, str]
    ) -> UnsavedWork:
        if not os.path.isdir(worktree.root):
            return UnsavedWork()
        checkout = checkout_at(worktree.root, env)
        now, found = self._take(archive, checkout, Scope(self._data))
        return before_removal.find(archive, worktree, checkout, found, now.id)

    def _fill(self, archive: SnapshotArchive, origin: Checkout, worktree: Worktree) -> None:
        self.save(worktree)
        worktrees.create(archive, origin, worktree.base, Path(worktree.root))
        checkout = checkout_at(worktree.root, origin.git.env)
        Capture(archive, checkout, Scope(self._data)).assume_copy(worktree.base)

    def _remove(self, worktree: Worktree) -> None:
        worktrees.remove(worktree)
        archive = self._archives.unlocked(archive_name(worktree.base))
        latest.forget(archive, worktree.root)
        self._record_file(worktree.root).unlink(missing_ok=True)

    # Finding an archive

    def _record_file(self, root: str) -> Path:
        return self._worktrees / f"{os.path.basename(root)}.about"

    def archive_name(self, checkout: Checkout) -> str:
        worktree = self.worktree(checkout.root)
        if worktree and worktree.root == checkout.root:
            return archive_name(worktree.base)
        return hashlib.sha256(os.fsencode(checkout.repository)).hexdigest()[:16]

    def _lock_for_steps(
        self, checkout: Checkout, steps: Sequence[Transition]
    ) -> AbstractAsyncContextManager[SnapshotArchive]:
        name = self.archive_name(checkout)
        if any(archive_name(snapshot) != name for step in steps for snapshot in step):
            message = f"The snapshots were taken in another repository than {checkout.root}."
            raise OmniError("conflict", message, "No file was changed.")
        return self._archives.lock(name)


def all_steps(steps: Sequence[Transition], attempt: Attempt | None) -> list[Transition]:
    return [*steps, *(attempt.steps if attempt else ())]


def checkout_at(root: str, env: Mapping[str, str]) -> Checkout:
    checkout = enclosing_checkout(root, env)
    if not checkout or checkout.root != root:
        raise OmniError("directory_gone", f"{root} is no longer a git checkout.")
    return checkout
