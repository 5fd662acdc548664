"""The way in: every operation on snapshots and worktrees, one at a time per repository."""

import hashlib
import os
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar, TypeVarTuple

import trio
from msgspec.structs import replace

from omni_daemon.workspace import capture, cleanup, merge, restore, versions, worktrees
from omni_daemon.workspace.archive import Manifest, SnapshotArchive, Transition
from omni_daemon.workspace.capture import FileSnapshot, archive_name
from omni_daemon.workspace.checkout import (
    Checkout,
    branch_of,
    enclosing_checkout,
    scan,
    sparse_paths,
)
from omni_daemon.workspace.last_copy import before_removal, kept_folder
from omni_daemon.workspace.last_copy.before_removal import UnsavedWork
from omni_daemon.workspace.merge import Attempt, MergePlan, MergeResult
from omni_daemon.workspace.paths import shown
from omni_daemon.workspace.records import load, save
from omni_daemon.workspace.worktrees import Worktree
from omni_protocol.errors import OmniError
from omni_protocol.views import FileChange

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class Workspaces:
    def __init__(self, data_folder: str) -> None:
        self._data = Path(os.path.realpath(data_folder))
        self._archives = self._data / "snapshots"
        self._worktrees = self._data / "worktrees"
        self.kept = self._data / "kept"
        self._locks: defaultdict[str, trio.StrictFIFOLock] = defaultdict(trio.StrictFIFOLock)
        # Two worktrees may hold one commit, and each must not count on the other while both go.
        self._removing = trio.StrictFIFOLock()
        self._cleaning: dict[str, trio.CancelScope] = {}
        self._recorded: Collection[str] = ()
        self._handed_out: dict[str, int] = {}

    # Snapshots

    async def snapshot(
        self,
        checkout: Checkout,
        cwd: str | None = None,
        others: Collection[str] = (),
        gone: Sequence[str] = (),
    ) -> FileSnapshot:
        """`cwd` is where the work is. `others` are nested checkouts to leave out.

        `gone` is recorded with it, for `Manifest.gone`.
        """
        async with self._archive(self._archive_name(checkout)) as archive:
            taken = await _in_thread(
                self._take, archive, checkout, cwd or checkout.root, others, gone
            )
            self._handed_out[taken.id] = time.time_ns()
            return taken

    def has_snapshots(self) -> bool:
        return bool(self._archive_names())

    def has(self, snapshot: str) -> bool:
        return SnapshotArchive(self._archives / archive_name(snapshot)).has(snapshot)

    async def manifest(self, snapshot: str) -> Manifest:
        async with self._archive_of(snapshot) as archive:
            return await _in_thread(archive.manifest, snapshot)

    async def changes(self, old: str, new: str) -> list[FileChange]:
        if old == new:
            return []
        async with self._archive_of(old, new) as archive:
            return await _in_thread(archive.changes, old, new)

    async def patch(self, old: str, new: str) -> str:
        async with self._archive_of(old, new) as archive:
            return await _in_thread(archive.patch, old, new)

    # Changing a checkout

    async def attempt(self, worktree: Worktree, now: str, env: Mapping[str, str]) -> Attempt:
        sparse = await _in_thread(sparse_paths, checkout_at(worktree.root, env).git)
        return Attempt(worktree.steps_to(now), sparse)

    async def preview(
        self, checkout: Checkout, steps: Sequence[Transition], attempt: Attempt | None = None
    ) -> MergeResult:
        async with self._archive_for(checkout, all_steps(steps, attempt)) as archive:
            plan, _ = await _in_thread(self._plan, archive, checkout, steps, attempt)
            return plan.outcome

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
        async with self._archive_for(checkout, all_steps(steps, attempt)) as archive:
            plan, folders = await _in_thread(self._plan, archive, checkout, steps, attempt)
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
                await _in_thread(kept_folder.write, archive, plan.copies, Path(plan.outcome.copies))
            try:
                await _in_thread(restore.begin, archive, journal)
                yield plan.outcome
            except BaseException:
                with trio.CancelScope(shield=True):
                    await _in_thread(restore.roll_back, archive)
                raise
            restore.commit(archive)
            # A clean-up that has already asked the store does not know that they are wanted.
            used = (snapshot for step in all_steps(steps, attempt) for snapshot in step)
            self._handed_out |= dict.fromkeys(used, time.time_ns())

    def unfinished(self) -> list[str]:
        """The labels of the changes that a daemon died in."""
        journals = (restore.pending(SnapshotArchive(folder)) for folder in self._archives.glob("*"))
        return [journal.label for journal in journals if journal]

    async def recover(self, recorded: Collection[str] = ()) -> None:
        """Takes back each unfinished change, unless its label is among those `recorded`."""
        self._recorded = recorded
        for name in self._archive_names():
            async with self._archive(name):
                pass

    # Worktrees

    def worktree(self, directory: str) -> Worktree | None:
        """The worktree of omni's that holds `directory`."""
        place = Path(os.path.realpath(directory))
        if self._worktrees not in place.parents:
            return None
        return load(self._about(place.relative_to(self._worktrees).parts[0]), Worktree)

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
            branch=parent.branch if parent else await _in_thread(branch_of, origin),
            is_being_made=True,
        )
        async with self._archive_for(origin, [(snapshot, snapshot)]) as archive:
            try:
                await _in_thread(self._fill, archive, origin, worktree)
            except BaseException:
                with trio.CancelScope(shield=True):
                    await _in_thread(self._remove, worktree)
                raise
        return worktree

    def save(self, worktree: Worktree) -> None:
        save(self._about(worktree.root), worktree)

    async def unsaved_work(self, worktree: Worktree, env: Mapping[str, str]) -> UnsavedWork:
        """What would be lost with the worktree."""
        async with self._archive_of(worktree.base) as archive:
            return await _in_thread(self._unsaved_work, archive, worktree, env)

    async def remove_if_safe(self, worktree: Worktree, env: Mapping[str, str]) -> UnsavedWork:
        """Removes the worktree, unless something would be lost. Returns that."""
        async with self._removing:
            found = await self.unsaved_work(worktree, env)
            if not found.names:
                await self.remove_worktree(worktree)
            return found

    async def clear_away(self, worktree: Worktree, env: Mapping[str, str]) -> str | None:
        """Removes as much of the worktree as is safe. Returns the folder that has the rest."""
        async with self._removing:
            found = await self.unsaved_work(worktree, env)
            if found.history:
                return self.give_away(worktree)
            folder = await _in_thread(self._set_aside, worktree, found)
            await self.remove_worktree(worktree)
            return folder

    def give_away(self, worktree: Worktree) -> str:
        self.save(replace(worktree, is_given_away=True))
        return worktree.root

    async def remove_worktree(self, worktree: Worktree) -> None:
        """With all that is in it. That can take long, so snapshots do not wait for it."""
        await _in_thread(self._remove, worktree)

    # Dropping snapshots

    async def is_untidy(self, checkout: Checkout) -> bool:
        """Whether the checkout's archive has grown enough to call for `reclaim`."""
        with suppress(OSError):  # It is being tidied.
            archive = SnapshotArchive(self._archives / self._archive_name(checkout))
            return await trio.to_thread.run_sync(cleanup.is_untidy, archive)
        return False

    async def taken_away(self, restored: Mapping[Transition, str]) -> list[str]:
        """The files that those steps replaced in their checkouts, and that only snapshots hold."""
        paths: set[bytes] = set()
        for step, root in restored.items():
            async with self._archive_of(*step) as archive:
                paths.update(await _in_thread(cleanup.taken_away, archive, step, root))
        return sorted(map(shown, paths))

    async def reclaim(
        self,
        wanted: Collection[str],
        since_ns: int,
        restored: Mapping[Transition, str] | None = None,
    ) -> bool:
        """Snapshots that were handed out since that time count as wanted too.

        It gives way at once to any other use of a repository's snapshots, and then returns False.
        """
        is_done = True
        for name in self._archive_names():
            if self._locks[name].locked():
                is_done = False
                continue
            with trio.CancelScope() as scope:
                async with self._archive(name, cleaning=scope) as archive:
                    await self._reclaim(archive, wanted, since_ns, restored or {})
            is_done = is_done and not scope.cancelled_caught
        return is_done

    async def _reclaim(
        self,
        archive: SnapshotArchive,
        wanted: Collection[str],
        since_ns: int,
        restored: Mapping[Transition, str],
    ) -> None:
        self._handed_out = {k: at for k, at in self._handed_out.items() if at >= since_ns}
        pinned = {s for each in self.worktrees() for step in each.steps_to(each.base) for s in step}
        await _in_thread(cleanup.reclaim, archive, {*wanted, *self._handed_out}, pinned, restored)

    async def holding(self, secret: bytes, *, erase: bool = False) -> list[str]:
        """The snapshots that hold `secret`. With `erase`, they and all stray copies are gone."""
        found = []
        for name in self._archive_names():
            async with self._archive(name) as archive:
                holders = await _in_thread(cleanup.holders, archive, secret)
                if erase:
                    await _in_thread(cleanup.drop, archive, holders)
                found += holders
        return found

    # On worker threads

    def _take(
        self,
        archive: SnapshotArchive,
        checkout: Checkout,
        cwd: str,
        others: Collection[str],
        gone: Sequence[str],
    ) -> FileSnapshot:
        scanned_at = time.time_ns()
        found = scan(checkout, self._data, others)
        if found.hides(os.fsencode(os.path.relpath(os.path.realpath(cwd), checkout.root))):
            hint = "After `git init` there, omni keeps snapshots of it."
            raise OmniError("conflict", "git ignores the session's directory.", hint)
        return capture.take(archive, checkout, found, scanned_at, gone)

    def _plan(
        self,
        archive: SnapshotArchive,
        checkout: Checkout,
        steps: Sequence[Transition],
        attempt: Attempt | None,
    ) -> tuple[MergePlan, dict[bytes, int]]:
        found = scan(checkout, self._data)
        return merge.plan(archive, checkout, found, steps, attempt), found.folders

    def _unsaved_work(
        self, archive: SnapshotArchive, worktree: Worktree, env: Mapping[str, str]
    ) -> UnsavedWork:
        if not os.path.isdir(worktree.root):
            return UnsavedWork()
        checkout, scanned_at = checkout_at(worktree.root, env), time.time_ns()
        found = scan(checkout, self._data)
        now = capture.take(archive, checkout, found, scanned_at)
        return before_removal.find(archive, worktree, checkout, found, now.id)

    def _set_aside(self, worktree: Worktree, found: UnsavedWork) -> str | None:
        root = os.fsencode(worktree.root)
        changed = (path for path in found.changes if versions.live_version(root, path))
        if not (paths := {*changed, *found.files}):
            return None
        folder = kept_folder.new_folder(self.kept, worktree.root, paths)
        kept_folder.move(worktree.root, paths, folder)
        return str(folder)

    def _fill(self, archive: SnapshotArchive, origin: Checkout, worktree: Worktree) -> None:
        self.save(worktree)
        worktrees.create(archive, origin, worktree.base, Path(worktree.root))
        checkout = checkout_at(worktree.root, origin.git.env)
        capture.assume_copy(archive, checkout, scan(checkout, self._data), worktree.base)

    def _remove(self, worktree: Worktree) -> None:
        worktrees.remove(worktree)
        archive = SnapshotArchive(self._archives / archive_name(worktree.base))
        capture.cache_file(archive, worktree.root).unlink(missing_ok=True)
        self._about(worktree.root).unlink(missing_ok=True)

    # Finding an archive

    def _about(self, root: str) -> Path:
        return self._worktrees / f"{os.path.basename(root)}.about"

    def _archive_names(self) -> list[str]:
        return sorted(folder.name for folder in self._archives.glob("*"))

    def _archive_name(self, checkout: Checkout) -> str:
        worktree = self.worktree(checkout.root)
        if worktree and worktree.root == checkout.root:
            return archive_name(worktree.base)
        return hashlib.sha256(os.fsencode(checkout.repository)).hexdigest()[:16]

    def _archive_for(
        self, checkout: Checkout, steps: Sequence[Transition]
    ) -> AbstractAsyncContextManager[SnapshotArchive]:
        name = self._archive_name(checkout)
        if any(archive_name(snapshot) != name for step in steps for snapshot in step):
            message = f"The snapshots were taken in another repository than {checkout.root}."
            raise OmniError("conflict", message, "No file was changed.")
        return self._archive(name)

    def _archive_of(self, *snapshots: str) -> AbstractAsyncContextManager[SnapshotArchive]:
        names = {archive_name(snapshot) for snapshot in snapshots}
        if len(names) > 1:
            raise OmniError("usage", "The files belong to different repositories.")
        return self._archive(names.pop())

    @asynccontextmanager
    async def _archive(
        self, name: str, cleaning: trio.CancelScope | None = None
    ) -> AsyncIterator[SnapshotArchive]:
        """A clean-up gives its scope, and whoever comes next cancels that."""
        if running := self._cleaning.pop(name, None):
            running.cancel()
        if cleaning:
            self._cleaning[name] = cleaning
        async with self._locks[name]:
            archive = SnapshotArchive(self._archives / name)
            # Nothing may see, or build on, a checkout that is half way through a change.
            if journal := restore.pending(archive):
                finish = restore.commit if journal.label in self._recorded else restore.roll_back
                await _in_thread(finish, archive)
            yield archive


def all_steps(steps: Sequence[Transition], attempt: Attempt | None) -> list[Transition]:
    return [*steps, *(attempt.steps if attempt else ())]


def checkout_at(root: str, env: Mapping[str, str]) -> Checkout:
    checkout = enclosing_checkout(root, env)
    if not checkout or checkout.root != root:
        raise OmniError("directory_gone", f"{root} is no longer a git checkout.")
    return checkout


async def _in_thread(work: Callable[[*Ts], T], *arguments: *Ts) -> T:
    try:
        return await trio.to_thread.run_sync(work, *arguments)
    except OSError as error:
        name = shown(os.fsencode(error.filename2 or error.filename or "a file"))
        raise OmniError("store", f"Cannot use {name}: {error.strerror}.") from error
