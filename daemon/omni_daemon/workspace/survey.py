"""What was last seen of a checkout, so that the next scan looks again only at what has changed."""

import os

from msgspec import Struct

UNTRUSTED = 0
"""The stamp of something that must be looked at again, whatever its status says."""

_SECOND = 10**9
_MISSING = 1


class File(Struct, array_like=True, gc=False):
    stamp: int = UNTRUSTED
    mode: int = 0
    """It is 0 for a file that is left out."""
    size: int = 0
    is_indexed: bool = False
    """The stat index has this very status, so git can tell whether it still holds."""
    git_mode: int = 0
    blob: bytes = b""
    """Its content in the last snapshot. It is empty if that lacks the file."""


class Known(Struct, array_like=True, gc=False):
    """What git last said of one repository."""

    git_dir: bytes
    tracked: bytes = b""
    """The output of `git ls-files -z`."""
    index_stamp: int = UNTRUSTED
    rule_stamps: dict[bytes, int] = {}
    """These are of the files that bear on what is ignored, other than each folder's .gitignore."""


class Folder(Struct, array_like=True, gc=False):
    stamp: int = UNTRUSTED
    mode: int = 0
    files: dict[bytes, File] = {}
    folders: "dict[bytes, Folder]" = {}
    untracked: dict[bytes, bool] = {}
    """Says of each untracked name whether git ignores it. A folder's name ends in a slash."""
    ignored: list[bytes] = []
    """These are whole paths."""
    gitignore_stamp: int | None = None
    may_be_repository: bool = False
    """It can become a repository, or stop being one, with no change to its own status."""
    repository: Known | None = None
    tree: bytes = b""
    """Its tree in the last snapshot. It is empty if that has no file in it."""
    is_changed: bool = False
    """Its tree may be out of date."""


class Clock:
    """Gives each file or folder a stamp, which is a number that changes whenever it does.

    One that changed just before the scan could change again within the same tick of the file
    system's clock, so its stamp is `UNTRUSTED`.
    """

    def __init__(self, scanned_at: int) -> None:
        self._fine, self._coarse = scanned_at - _SECOND // 50, scanned_at - 2 * _SECOND

    def is_settled(self, status: os.stat_result) -> bool:
        """Says whether any later change will show even in whole seconds."""
        return status.st_ctime_ns < self._coarse

    def stamp(self, status: os.stat_result) -> int:
        changed = status.st_ctime_ns
        if changed < self._coarse or (changed < self._fine and changed % _SECOND):
            return hash((changed, status.st_mtime_ns, status.st_size, status.st_ino))
        return UNTRUSTED

    def folder_stamp(self, status: os.stat_result) -> int:
        """A file system that counts in whole seconds, such as FAT, may not date folders at all."""
        return self.stamp(status) if status.st_ctime_ns % _SECOND else UNTRUSTED

    def stamp_at(self, file: bytes) -> int:
        try:
            return self.stamp(os.stat(file))
        except OSError:
            return _MISSING


def holds(old: int | None, new: int) -> bool:
    """Says whether two stamps prove that nothing has changed."""
    return old == new != UNTRUSTED
