"""Keeping a file that a turn did not make, but moved in from a place that snapshots do not cover.

After `mv .env config`, the snapshots show only that `config` was added. Undoing that by deleting
it would destroy the last copy of `.env`. So would deleting a backup of `.env`, once `.env`
itself has been overwritten or removed.
"""

import os
from functools import cached_property
from typing import Literal

from omni_daemon.workspace.archive import SnapshotArchive, Version
from omni_daemon.workspace.capture import taken_at
from omni_daemon.workspace.last_copy.generated import is_cache
from omni_daemon.workspace.versions import changed_since


class MovedInFiles:
    """Judges the files that differ between the start of one turn and its end."""

    def __init__(self, archive: SnapshotArchive, root: bytes, *, start: str, end: str) -> None:
        self._archive, self._root, self._start = archive, root, start
        earlier, later = archive.manifest(start), archive.manifest(end)
        self._began_at = archive.confirmed_at(start)
        self._unsaved = [*earlier.ignored, *earlier.left_out]
        self._has_lost_a_file = bool(later.gone) or any(
            not later.hides(path) and not os.path.lexists(os.path.join(root, path))
            for path in self._unsaved
        )

    @cached_property
    def _blobs_at_start(self) -> set[str]:
        return self._archive.blobs_of(self._start)

    @cached_property
    def _has_changed_a_file(self) -> bool:
        """Says whether an ignored or oversized file has changed or gone, in the turn or since."""
        return any(
            changed_since(os.path.join(self._root, path), taken_at(self._start))
            for path in self._unsaved
            if not is_cache(path)
        )

    def was_moved_in(self, path: bytes, version: Version) -> Literal["no", "maybe", "yes"]:
        """Looks for two signs, and says yes only to both.

        One is that the file is older than the turn. The other is that an ignored or oversized
        file went missing in the turn. If such a file has changed at all, the answer is at least
        maybe, since this file may be its backup.
        """
        is_older = os.lstat(os.path.join(self._root, path)).st_mtime_ns < self._began_at
        has_sign = is_older or self._has_lost_a_file or self._has_changed_a_file
        if not has_sign or version.blob in self._blobs_at_start:
            return "no"
        return "yes" if is_older and self._has_lost_a_file else "maybe"
