"""Finding the files that an undo, redo or apply replaced, and that only a snapshot still holds."""

import os
from contextlib import suppress

from omni_daemon.workspace.archive import SnapshotArchive, Transition, Version
from omni_daemon.workspace.checkout import enclosing_checkout
from omni_daemon.workspace.commits import CommittedFiles
from omni_daemon.workspace.versions import live_version
from omni_protocol.errors import OmniError


def taken_away(archive: SnapshotArchive, step: Transition, root: str) -> dict[bytes, Version]:
    """Returns the files that the step replaced, unless the checkout or its last commit has them."""
    if not all(map(archive.has, step)):
        return {}
    lost = {}
    for difference in archive.differences(*step):
        if difference.old and not difference.unknown:
            versions = (difference.new, live_version(os.fsencode(root), difference.path))
            if not any(each and each.blob == difference.old.blob for each in versions):
                lost[difference.path] = difference.old
    if lost and (checkout := enclosing_checkout(root, os.environ)):
        with suppress(OmniError):  # A damaged repository holds nothing.
            committed = CommittedFiles(checkout)
            return {path: old for path, old in lost.items() if not committed.holds(path, old)}
    return lost
