"""Comparing a file on the disk with the versions in snapshots."""

import hashlib
import os
import stat

from omni_daemon.workspace.archive import SnapshotArchive, Version
from omni_daemon.workspace.pack import object_id
from omni_daemon.workspace.paths import parents
from omni_protocol.limits import MIB


def blob_id(content: bytes) -> str:
    return object_id(b"blob", content).hex()


def git_mode(mode: int) -> int:
    """Returns what git records of a file's type and permissions."""
    return stat.S_IFLNK if stat.S_ISLNK(mode) else 0o100755 if mode & stat.S_IXUSR else 0o100644


def live_version(root: bytes, path: bytes) -> Version | None:
    """Returns the version that is at `path` now, without following any symlink. A folder gives
    None.
    """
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


def changed_since(place: bytes, time_ns: int) -> bool:
    """Says whether the file, or anything in the folder, has changed.

    It uses ctime, which no program can set back and which moving a file in also sets.
    """
    try:
        if os.lstat(place).st_ctime_ns > time_ns:
            return True
        return not os.path.islink(place) and any(
            os.lstat(os.path.join(folder, name)).st_ctime_ns > time_ns
            for folder, subfolders, files in os.walk(place)
            for name in subfolders + files
        )
    except OSError:  # It is gone, or can no longer be reached.
        return True


def has_only_grown(
    archive: SnapshotArchive, file: bytes, versions: tuple[Version, Version]
) -> bool:
    """Says whether the file on the disk is each of the versions with more appended, as a log is."""
    if not all(stat.S_ISREG(version.mode) for version in versions):
        return False
    shorter, longer = sorted((archive.read(version.blob) for version in versions), key=len)
    with open(file, "rb") as stream:
        is_longer_still = stream.read(len(longer)) == longer and bool(stream.read(1))
    return is_longer_still and longer != shorter and longer.startswith(shorter)
