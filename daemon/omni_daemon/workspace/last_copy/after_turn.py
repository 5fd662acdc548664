"""Noticing that a turn removed or changed a file which no snapshot can bring back."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, islice

from omni_daemon.workspace.archive import Manifest
from omni_daemon.workspace.last_copy.generated import is_generated
from omni_daemon.workspace.paths import parents, shown

# Every prompt waits for the listing, so a folder such as node_modules is only sampled.
_MOST_IN_A_FOLDER = 500
_MOST = 3000
_FEW = 8


def list_outside_snapshot(root: str, manifest: Manifest) -> list[bytes]:
    """Lists the ignored and oversized paths, and the first files in each that is a folder."""
    top, paths = os.fsencode(root), [*manifest.ignored, *manifest.left_out]
    inside = (below for path in paths for below in islice(_below(top, path), _MOST_IN_A_FOLDER))
    return [*paths, *islice(inside, _MOST)]


def _below(root: bytes, path: bytes) -> Iterator[bytes]:
    folders = [] if os.path.islink(root + b"/" + path) else [path]
    for folder in folders:
        with suppress(OSError), os.scandir(root + b"/" + folder) as entries:
            for entry in entries:
                yield folder + b"/" + entry.name
                if entry.is_dir(follow_symlinks=False):
                    folders.append(folder + b"/" + entry.name)


def gone(root: str, paths: list[bytes]) -> list[str]:
    """Returns the paths that no longer exist. A missing folder stands for all that was in it."""
    top, missing = os.fsencode(root) + b"/", set[bytes]()
    for prefix, names in groupby(paths, key=lambda path: path[: path.rfind(b"/") + 1]):
        missing.update(_missing(top, prefix, {*names}))
    return sorted(shown(path) for path in missing if missing.isdisjoint(parents(path)))


def _missing(top: bytes, prefix: bytes, paths: set[bytes]) -> Iterator[bytes]:
    """Every writing call waits for this, and one listing is quicker than many looks."""
    if len(paths) > _FEW:
        with suppress(OSError), os.scandir(top + prefix) as entries:
            paths -= {prefix + entry.name for entry in islice(entries, len(paths) * 2)}
    return (path for path in paths if not os.access(top + path, os.F_OK, follow_symlinks=False))


def overwritten(root: str, paths: list[bytes], since_ns: int) -> list[str]:
    """Returns the files that have changed, other than caches, logs and build output."""
    top, changed = os.fsencode(root) + b"/", []
    for path in paths:
        with suppress(OSError):
            status = os.lstat(top + path)
            if status.st_ctime_ns > since_ns and not stat.S_ISDIR(status.st_mode):
                changed.append(path)
    return sorted(shown(path) for path in changed if not is_generated(path))
