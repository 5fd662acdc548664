"""Keeping the user's uncommitted work when an attempt is applied.

An attempt starts with a copy of that work. If it runs `git checkout .`, `git stash` or `git clean`,
its changes include the removal of that work, which nobody asked for.
"""

import stat
from collections.abc import Container

from msgspec import Struct

from omni_daemon.workspace.archive import SnapshotArchive, Version
from omni_daemon.workspace.commits import CommittedFiles
from omni_daemon.workspace.last_copy.line_edits import has_edits


class Verdict(Struct):
    version: Version | None
    """What the file should become."""
    needs_copy: bool = False
    """That version lacks some of the user's work, so the user's file must be copied first."""
    is_revived: bool = False
    """The user had deleted the file, and the attempt brings it back with changes."""


class UncommittedWork:
    def __init__(
        self, archive: SnapshotArchive, committed: CommittedFiles, arriving: Container[str]
    ) -> None:
        """`arriving` has the blobs that the attempt writes, which reveal a renamed file."""
        self._archive, self._committed, self._arriving = archive, committed, arriving

    def judge(self, path: bytes, mine: Version | None, theirs: Version | None) -> Verdict:
        """Decides the outcome when the attempt's `theirs` would replace the user's `mine`."""
        head = self._committed.files.get(path)
        if not mine:
            if theirs and self._committed.holds(path, theirs):
                return Verdict(None)
            return Verdict(theirs, is_revived=bool(head and theirs))
        if head and self._committed.holds(path, mine):
            is_reset = theirs and theirs.blob == mine.blob and _kind(theirs) == _kind(head)
            return Verdict(mine if is_reset and _kind(mine) != _kind(head) else theirs)
        if not theirs:
            # Empty files are all alike, so a new one is no sign of a rename.
            if mine.blob in self._arriving and self._archive.read(mine.blob):
                return Verdict(None)
            return Verdict(None, needs_copy=True) if head else Verdict(mine)
        return Verdict(theirs) if mine.blob == theirs.blob else self._by_lines(path, mine, theirs)

    def _by_lines(self, path: bytes, mine: Version, theirs: Version) -> Verdict:
        is_tracked = path in self._committed.files
        head = self._committed.read(path) if is_tracked else b""
        my_text, their_text = (self._archive.read(version.blob) for version in (mine, theirs))
        # Git may have converted the ends of lines on the way into the commit.
        committed, my_lines, their_lines = (
            text.splitlines() for text in (head, my_text, their_text)
        )
        if is_tracked and my_lines == committed:
            return Verdict(theirs)
        if is_tracked and their_lines == committed:
            return Verdict(mine)
        if has_edits(their_text, base=head, edited=my_text):
            return Verdict(theirs)
        if is_tracked and stat.S_ISREG(mine.mode) and stat.S_ISREG(theirs.mode):
            base = self._archive.store_bytes(head)
            if merged := self._archive.merge_lines(mine.blob, base, theirs.blob):
                return Verdict(Version(merged, theirs.mode))
        return Verdict(theirs, needs_copy=True)


def _kind(version: Version) -> int:
    """Returns as much of the mode as a commit records."""
    return stat.S_IFMT(version.mode) | version.mode & stat.S_IXUSR
