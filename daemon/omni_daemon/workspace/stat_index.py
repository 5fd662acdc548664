"""Letting git find out which of many files have changed, as it does that on every core.

The stat index is a file in the format of git's index. It holds the status of files, and nothing of
their content. Git may compare times in whole seconds, so it holds only files whose last change is
seconds old: any further change then gives a ctime that git can tell apart.
"""

import hashlib
import os
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from omni_daemon.system.atomic_write import write_atomically
from omni_daemon.workspace.git import Git, fields
from omni_daemon.workspace.scan import Scan, is_indexable
from omni_daemon.workspace.survey import Clock, holds
from omni_daemon.workspace.versions import blob_id, git_mode

WORTHWHILE_FILES = 1500
"""Starting git takes about as long as looking at so many files without it."""

_ENTRY = struct.Struct(">10L20sH")
_EMPTY_BLOB = bytes.fromhex(blob_id(b""))
_WORD, _LONGEST_NAME = 0xFFFFFFFF, 0xFFF


@contextmanager
def comparing(git: Git, index: Path, root: str) -> Iterator[Callable[[], list[bytes]]]:
    """Starts git, and gives a function that waits for the paths whose status has changed."""
    git = git.with_env(GIT_WORK_TREE=root, GIT_INDEX_FILE=bytes(index))
    with git.open("diff-files", "-z", "--name-only") as (_, output):
        yield lambda: fields(output.read())


def write(index: Path, root: str, found: Scan) -> bytes:
    """Indexes each file that is still as the scan saw it, and marks it so. Returns the digest."""
    top, clock, entries = os.fsencode(root) + b"/", Clock(time.time_ns()), {}
    for prefix, folder in found.folders.items():
        folder.is_indexed = False  # The next scan finds out.
        for name, file in folder.files.items():
            file.is_indexed, path = False, prefix + name
            with suppress(OSError):
                status = os.lstat(top + path)
                if is_indexable(status, clock) and holds(file.stamp, clock.stamp(status)):
                    file.is_indexed, entries[path] = True, _entry(path, status)
    header = b"DIRC" + struct.pack(">LL", 2, len(entries))
    data = header + b"".join(entries[path] for path in sorted(entries))
    digest = hashlib.sha1(data, usedforsecurity=False).digest()
    # Git would refuse an index that a power cut had left half written.
    write_atomically(index, data + digest, durable=True, draft=index.with_suffix(".new"))
    return digest


def digest_of(index: Path) -> bytes | None:
    with suppress(OSError), index.open("rb") as file:
        file.seek(-len(_EMPTY_BLOB), os.SEEK_END)
        return file.read()
    return None


def _entry(path: bytes, status: os.stat_result) -> bytes:
    changed, modified = divmod(status.st_ctime_ns, 10**9), divmod(status.st_mtime_ns, 10**9)
    numbers = (*changed, *modified, status.st_dev, status.st_ino, git_mode(status.st_mode))
    words = [number & _WORD for number in (*numbers, status.st_uid, status.st_gid, status.st_size)]
    entry = _ENTRY.pack(*words, _EMPTY_BLOB, min(len(path), _LONGEST_NAME)) + path
    return entry + bytes(8 - len(entry) % 8)
