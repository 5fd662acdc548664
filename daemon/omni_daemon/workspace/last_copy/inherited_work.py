"""Finding the uncommitted work that a worktree was given, and that its origin no longer has."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path

from omni_daemon.workspace.archive import SnapshotArchive, Version
from omni_daemon.workspace.checkout import Checkout, enclosing_checkout
from omni_daemon.workspace.commits import CommittedFiles, first_commit, objects_since
from omni_daemon.workspace.last_copy.line_edits import has_edits
from omni_daemon.workspace.versions import live_version


def missing_from_origin(
    archive: SnapshotArchive, checkout: Checkout, files: Mapping[bytes, Version], origin: str
) -> list[bytes]:
    """Lists those of the worktree's `files` whose content is in neither the origin nor a commit."""
    committed, root = CommittedFiles(checkout), os.fsencode(origin)

    def is_in_origin(path: bytes, version: Version) -> bool:
        live = live_version(root, path)
        if not live or live.blob == version.blob:
            return bool(live)
        if not (stat.S_ISREG(live.mode) and stat.S_ISREG(version.mode)):
            return False
        base = committed.read(path) if path in committed.files else b""
        text = Path(origin, os.fsdecode(path)).read_bytes()
        return has_edits(text, base=base, edited=archive.read(version.blob))

    missing = [
        path
        for path, version in files.items()
        if not committed.holds(path, version) and not is_in_origin(path, version)
    ]
    if missing and (home := enclosing_checkout(origin, checkout.git.env)):
        saved = objects_since(home.git, first_commit(checkout.git, "HEAD"))
        return [path for path in missing if files[path].blob not in saved]
    return missing
