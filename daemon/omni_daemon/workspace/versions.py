"""Comparing a file on the disk with the versions in snapshots."""

import hashlib
import os
import stat

from omni_daemon.workspace.archive import (
    Version,
)
from omni_daemon.workspace.paths import parents
from omni_protocol.limits import MIB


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
