"""What was last seen of a checkout, so that the next scan looks again only at what has changed."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec import Struct

UNTRUSTED = 0
"""The stamp of something that must be looked at again, whatever its status says."""

_SECOND = 10**9
_MISSING = 1
_MOUNTS = Path("/proc/self/mountinfo")
# These give a folder a new ctime whenever its names change. FUSE, FAT and network drives may not.
_DATING_FOLDERS = b"bcachefs btrfs ext2 ext3 ext4 f2fs overlay tmpfs xfs zfs".split()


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
    places: list[bytes]
    """The variables that told git where the user's settings are."""
    tracked: list[bytes] = []
    """Git gives them in the order of their bytes."""
    index_stamp: int = UNTRUSTED
    rule_stamps: dict[bytes, int] = {}
    """These are of the files that bear on what is ignored, other than each folder's .gitignore."""
    sparse_rules: list[bytes] = []
    """The prefixes of the folders whose .gitignore a sparse checkout has only in git's index."""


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
    """Its tree and its totals may be out of date."""
    is_indexed: bool = False
    """This says so of all its own files."""
    total_size: int = 0
    total_modes: dict[int, int] = {}
    """Counts the files of each mode, at any depth."""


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
        is_old = changed < self._coarse or (changed < self._fine and changed % _SECOND)
        return raw_stamp(status) if is_old else UNTRUSTED

    def folder_stamp(self, status: os.stat_result) -> int:
        return UNTRUSTED if status.st_dev in self._doubtful_devices else self.stamp(status)

    @cached_property
    def _doubtful_devices(self) -> set[int]:
        devices = set()
        with suppress(FileNotFoundError):
            for line in _MOUNTS.read_bytes().splitlines():
                about, _, source = line.partition(b" - ")
                if source.split()[0] not in _DATING_FOLDERS:
                    devices.add(os.makedev(*map(int, about.split()[2].split(b":"))))
        return devices

    def stamp_at(self, file: bytes) -> int:
        try:
            return self.stamp(os.stat(file))
        except OSError:
            return _MISSING


def raw_stamp(status: os.stat_result) -> int:
    """If this equals a stamp that was trusted when it was given, nothing has changed since."""
    return hash((status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino))


def holds(old: int | None, new: int) -> bool:
    """Says whether two stamps prove that nothing has changed."""
    return old == new != UNTRUSTED
