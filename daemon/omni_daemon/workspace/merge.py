"""Planning how to carry the changes between snapshots over to a live checkout.

A file is replaced only if a snapshot holds it. If it has the user's own work, that is not enough:
it stays, or the plan asks for a copy. See `last_copy`.
"""

import os
import stat
from collections.abc import Container, Iterator, Sequence

from msgspec import Struct

from omni_daemon.workspace.archive import (
    Difference,
    Manifest,
    SnapshotArchive,
    Transition,
    Version,
    file_change,
)
from omni_daemon.workspace.checkout import Checkout
from omni_daemon.workspace.commits import CommittedFiles
from omni_daemon.workspace.last_copy import kept_folder
from omni_daemon.workspace.last_copy.before_apply import UncommittedWork
from omni_daemon.workspace.last_copy.before_undo import MovedInFiles
from omni_daemon.workspace.last_copy.generated import is_log
from omni_daemon.workspace.paths import is_within, parents, shown
from omni_daemon.workspace.scan import Scan
from omni_daemon.workspace.versions import has_only_grown, live_version
from omni_protocol.views import FileChange


class Edit(Struct):
    path: bytes
    before: Version | None
    after: Version | None


class MergeResult(Struct, kw_only=True):
    changes: list[FileChange]
    conflicts: list[str]
    """If there are any conflicts, nothing is changed."""
    skipped: list[str]
    """Files that stay as they are, because a snapshot lacks them or they are ignored now."""
    spans_commits: bool
    """A different commit was checked out at the two ends of some step."""
    spared: list[str]
    """Files in which the user's uncommitted work stays, although the attempt discarded it."""
    revived: list[str]
    """Files that the user had deleted, and that come back because the attempt changed them."""
    growing: list[str]
    """Files that stay, because they seem to be logs that have been written to since."""
    moved_in: list[str]
    """Files that stay, because they seem to be ignored or oversized ones under a new name."""
    copied: list[str]
    """Files that are copied to the folder `copies` before they change."""
    copies: str


class Attempt(Struct):
    """Changes that were made in another worktree."""

    steps: Sequence[Transition]
    sparse: Container[bytes]
    """The files that the worktree lacks only because its checkout is sparse."""


class MergePlan(Struct):
    edits: list[Edit]
    folders: dict[bytes, int]
    """Permissions for the folders that the edits may have to make."""
    outcome: MergeResult
    copies: dict[bytes, Version]


def plan(
    archive: SnapshotArchive,
    checkout: Checkout,
    found: Scan,
    steps: Sequence[Transition],
    attempt: Attempt | None = None,
) -> MergePlan:
    """Merges each step, three ways, into the result of those before it. The attempt's steps come
    last.
    """
    merger = _Merger(archive, checkout, found)
    for old, new in steps:
        merger.step(old, new)
    if attempt:
        merger.take(attempt)
    return merger.finish()


class _Merger:
    def __init__(self, archive: SnapshotArchive, checkout: Checkout, found: Scan) -> None:
        self._archive = archive
        self._checkout = checkout
        self._root = os.fsencode(checkout.root)
        self._found = found
        self._edits: dict[bytes, Edit] = {}
        self._folders: dict[bytes, int] = {}
        self._conflicts: set[bytes] = set()
        self._skipped: set[bytes] = set()
        self._spared: set[bytes] = set()
        self._revived: set[bytes] = set()
        self._growing: set[bytes] = set()
        self._moved_in: set[bytes] = set()
        self._copies: dict[bytes, Version] = {}
        self._spans_commits = False

    def step(self, old: str, new: str) -> None:
        differences = self._merge_step(old, new, leave_growing=True)
        # Nobody can set aside what a server writes to its log, so that must not block the rest.
        for path in [*filter(is_log, self._conflicts)]:
            self._conflicts.remove(path)
            self._growing.add(path)
            self._edits[path].after = self._edits[path].before
        # A snapshot's id ends in its time, so this step goes back.
        if new < old:
            self._protect_moved_files(old, new, differences)

    def take(self, attempt: Attempt) -> None:
        earlier = {path: edit.after for path, edit in self._edits.items()}
        for old, new in attempt.steps:
            self._merge_step(old, new)
        head = self._archive.manifest(attempt.steps[0][0]).head
        committed = CommittedFiles(self._checkout, head, self._found.repositories)
        arriving = {e.after.blob for e in self._edits.values() if e.after and e.after != e.before}
        uncommitted = UncommittedWork(self._archive, committed, arriving)
        for path, edit in self._edits.items():
            mine = earlier.get(path, edit.before)
            if not edit.after and path in attempt.sparse:
                edit.after = mine
            if mine == edit.after:
                continue
            verdict = uncommitted.judge(path, mine, edit.after)
            if verdict.version != edit.after:
                edit.after = verdict.version
                self._spared.add(path)
            if verdict.is_revived:
                self._revived.add(path)
            if verdict.needs_copy and mine:
                self._copies[path] = mine

    def _merge_step(self, old: str, new: str, *, leave_growing: bool = False) -> list[Difference]:
        """Returns the differences that it carried over."""
        source, target = self._archive.manifest(old), self._archive.manifest(new)
        if source.head != target.head:
            self._spans_commits = True
        self._skipped |= {*source.left_out} ^ {*target.left_out}
        apart, carried = {*self._found.apart, *source.apart, *target.apart}, []
        for difference in self._archive.differences(old, new):
            if difference.unknown or is_within(difference.path, self._found.apart):
                above = (folder for folder in parents(difference.path) if folder in apart)
                self._skipped.add(next(above, difference.path))
            elif leave_growing and self._is_growing(difference):
                self._growing.add(difference.path)
            else:
                self._carry(difference, target)
                carried.append(difference)
        return carried

    def _is_growing(self, difference: Difference) -> bool:
        """Recognises a log: a file that only grew, both between the snapshots and since."""
        if difference.path in self._growing and is_log(difference.path):
            return True
        edit, old, new = self._edit_of(difference.path), difference.old, difference.new
        live = edit.before
        if not (old and new and live and stat.S_ISREG(live.mode)):
            return False
        if edit.after != live or live.blob in (old.blob, new.blob):
            return False
        return has_only_grown(self._archive, os.path.join(self._root, edit.path), (old, new))

    def _edit_of(self, path: bytes) -> Edit:
        if path not in self._edits:
            live = live_version(self._root, path)
            self._edits[path] = Edit(path, live, live)
        return self._edits[path]

    def _protect_moved_files(self, old: str, new: str, differences: list[Difference]) -> None:
        """Leaves a file in place if it was surely moved in, and copies it if it may have been."""
        moved = MovedInFiles(self._archive, self._root, start=new, end=old)
        for difference in differences:
            path, arrived, edit = difference.path, difference.old, self._edits[difference.path]
            if not arrived or not edit.before or edit.after == edit.before:
                continue
            answer = moved.was_moved_in(path, arrived)
            if answer == "yes" and not difference.new and edit.before.blob == arrived.blob:
                edit.after = edit.before
                self._moved_in.add(path)
            elif answer != "no":
                self._copies.setdefault(path, arrived)

    def _carry(self, difference: Difference, target: Manifest) -> None:
        path, base, theirs = difference.path, difference.old, difference.new
        edit = self._edit_of(path)
        ours = edit.after
        if ours == theirs:
            return
        if edit.before and path not in self._found.files:
            (self._conflicts if theirs else self._skipped).add(path)
        elif ours == base or (ours and base and not theirs and ours.blob == base.blob):
            edit.after = theirs
        elif ours and theirs and (merged := self._merge(edit, base, ours, theirs)):
            edit.after = merged
        else:
            self._conflicts.add(path)
        self._folders |= {folder: target.folder_permissions(folder) for folder in parents(path)}

    def _merge(
        self, edit: Edit, base: Version | None, ours: Version, theirs: Version
    ) -> Version | None:
        if not base:
            same_kind = stat.S_IFMT(ours.mode) == stat.S_IFMT(theirs.mode)
            return ours if same_kind and ours.blob == theirs.blob else None
        if not all(stat.S_ISREG(version.mode) for version in (base, ours, theirs)):
            return None
        flipped = base.mode ^ theirs.mode
        mode = ours.mode & ~flipped | theirs.mode & flipped
        if ours.blob == base.blob:
            return Version(theirs.blob, mode)
        if ours == edit.before:
            # No snapshot holds the user's own version, and taking the edit back needs it.
            self._archive.store(os.path.join(self._root, edit.path))
        if theirs.blob in (base.blob, ours.blob):
            return Version(ours.blob, mode)
        blob = self._archive.merge_lines(ours.blob, base.blob, theirs.blob)
        return Version(blob, mode) if blob else None

    def finish(self) -> MergePlan:
        edits = [edit for _, edit in sorted(self._edits.items()) if edit.before != edit.after]
        deleted = {edit.path for edit in edits if not edit.after}
        added = {edit.path for edit in edits if not edit.before}
        for path in added:
            if is_within(path.rpartition(b"/")[0], added) or not deleted >= {*self._in_way(path)}:
                self._conflicts.add(path)
        copies = {edit.path: self._copies[edit.path] for edit in edits if edit.path in self._copies}
        outcome = MergeResult(
            changes=[file_change(edit.path, edit.before, edit.after) for edit in edits],
            conflicts=sorted(map(shown, self._conflicts)),
            skipped=sorted(map(shown, self._skipped)),
            spans_commits=self._spans_commits,
            spared=sorted(map(shown, self._spared)),
            revived=sorted(map(shown, self._revived)),
            growing=sorted(map(shown, self._growing)),
            moved_in=sorted(map(shown, self._moved_in)),
            copied=[*map(shown, copies)],
            copies=str(kept_folder.new_folder(self._archive.kept, self._checkout.root, copies)),
        )
        return MergePlan(edits=edits, folders=self._folders, outcome=outcome, copies=copies)

    def _in_way(self, path: bytes) -> Iterator[bytes]:
        """Yields the files that have to go before a new one can be made at `path`."""
        for parent in reversed([*parents(path)]):
            place = os.path.join(self._root, parent)
            if os.path.islink(place) or (os.path.exists(place) and not os.path.isdir(place)):
                yield parent
                return
        for folder, subfolders, files in os.walk(os.path.join(self._root, path)):
            links = [name for name in subfolders if os.path.islink(os.path.join(folder, name))]
            for name in files + links:
                yield os.path.relpath(os.path.join(folder, name), self._root)
