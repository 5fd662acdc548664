"""Noticing that a turn removed a file which no snapshot can bring back."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from omni_daemon.workspace.archive import Manifest
from omni_daemon.workspace.paths import parents, shown

# Every prompt waits for the listing, so a folder such as node_modules is only sampled.
_MOST_IN_A_FOLDER = 500
_MOST = 3000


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
    top = os.fsencode(root) + b"/"
    missing = {path for path in paths if not os.path.lexists(top + path)}
    return sorted(shown(path) for path in missing if missing.isdisjoint(parents(path)))
