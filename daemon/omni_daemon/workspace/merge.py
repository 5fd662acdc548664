"""Working out what carrying changes between snapshots over to a live checkout would do to it."""

import hashlib
import os
import stat
from collections.abc import Iterator, Sequence

from msgspec import Struct

from omni_daemon.workspace.archive import Archive, Difference, Record, Version, file_change
from omni_daemon.workspace.checkout import Scan
from omni_daemon.workspace.files import is_within, parents, shown
from omni_protocol.errors import OmniError
from omni_protocol.limits import MIB
from omni_protocol.views import FileChange

Step = tuple[str, str]
"""The change from one snapshot to another."""


class Edit(Struct):
    path: bytes
    before: Version | None
    after: Version | None


class Outcome(Struct):
    changes: list[FileChange]
    conflicts: list[str]
    """If there are any, nothing is changed."""
    skipped: list[str]
    """Files that stay as they are, because a snapshot lacks them or they are ignored now."""
    spans_commits: bool


class Plan(Struct):
    edits: list[Edit]
    folders: dict[bytes, int]
    """Permissions for the folders that the edits may have to make."""
    outcome: Outcome


def live_version(root: bytes, path: bytes) -> Version | None:
    """The file at `path` now. A folder is none, and no symlink is followed on the way to it."""
    if any(os.path.islink(os.path.join(root, parent)) for parent in parents(path)):
        return None
    file = os.path.join(root, path)
    try:
        status = os.lstat(file)
    except (FileNotFoundError, NotADirectoryError):
        return None
    digest = hashlib.sha1(b"blob %d\0" % status.st_size, usedforsecurity=False)
    if stat.S_ISLNK(status.st_mode):
        digest.update(os.readlink(file))
        return Version(digest.hexdigest(), stat.S_IFLNK)
    if stat.S_ISDIR(status.st_mode):
        return None
    if stat.S_ISREG(status.st_mode):
        with open(file, "rb") as stream:
            while chunk := stream.read(MIB):
                digest.update(chunk)
    return Version(digest.hexdigest(), status.st_mode)


def plan(archive: Archive, root: bytes, found: Scan, steps: Sequence[Step]) -> Plan:
    """Each step is merged, three ways, into what the steps before it left."""
    merger = _Merger(archive, root, found)
    for old, new in steps:
        merger.step(old, new)
    return merger.finish()


class _Merger:
    def __init__(self, archive: Archive, root: bytes, found: Scan) -> None:
        self._archive = archive
        self._root = root
        self._found = found
        self._edits: dict[bytes, Edit] = {}
        self._folders: dict[bytes, int] = {}
        self._conflicts: set[bytes] = set()
        self._skipped: set[bytes] = set()
        self._spans_commits = False

    def step(self, old: str, new: str) -> None:
        source, target = self._archive.record(old), self._archive.record(new)
        self._spans_commits |= source.head != target.head
        self._skipped |= {*source.left_out} ^ {*target.left_out}
        for difference in self._archive.differences(old, new):
            if difference.unknown:
                self._skipped.add(difference.path)
            else:
                self._carry(difference, target)

    def _carry(self, difference: Difference, target: Record) -> None:
        path, base, theirs = difference.path, difference.old, difference.new
        if path not in self._edits:
            live = live_version(self._root, path)
            self._edits[path] = Edit(path, live, live)
        edit = self._edits[path]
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
        blob = self._merge_lines(ours.blob, base.blob, theirs.blob)
        return Version(blob, mode) if blob else None

    def _merge_lines(self, *blobs: str) -> str | None:
        with self._archive.scratch() as folder, self._archive.blobs() as read:
            files = [folder / name for name in ("ours", "base", "theirs")]
            for file, blob in zip(files, blobs, strict=True):
                with file.open("wb") as stream:
                    stream.writelines(read(blob))
            try:
                self._archive.git.run("merge-file", "--quiet", *map(bytes, files))
            except OmniError:  # overlapping changes, or a binary file
                return None
            return self._archive.store(bytes(files[0]))

    def finish(self) -> Plan:
        edits = [edit for _, edit in sorted(self._edits.items()) if edit.before != edit.after]
        deleted = {edit.path for edit in edits if not edit.after}
        added = {edit.path for edit in edits if not edit.before}
        for path in added:
            if is_within(path.rpartition(b"/")[0], added) or not deleted >= {*self._in_way(path)}:
                self._conflicts.add(path)
        outcome = Outcome(
            [file_change(edit.path, edit.before, edit.after) for edit in edits],
            sorted(map(shown, self._conflicts)),
            sorted(map(shown, self._skipped)),
            self._spans_commits,
        )
        return Plan(edits, self._folders, outcome)

    def _in_way(self, path: bytes) -> Iterator[bytes]:
        """The files that have to go before a new one can be at `path`."""
        for parent in reversed([*parents(path)]):
            place = os.path.join(self._root, parent)
            if os.path.islink(place) or (os.path.exists(place) and not os.path.isdir(place)):
                yield parent
                return
        for folder, subfolders, files in os.walk(os.path.join(self._root, path)):
            links = [name for name in subfolders if os.path.islink(os.path.join(folder, name))]
            for name in files + links:
                yield os.path.relpath(os.path.join(folder, name), self._root)
