"""Dropping snapshots: to bound an archive's size, and to erase a secret."""

import shutil
from collections.abc import Collection, Iterable, Mapping

import trio

from omni_daemon.workspace import latest
from omni_daemon.workspace.archive import REFS, SnapshotArchive, Transition, object_chunks
from omni_daemon.workspace.capture import age_ns
from omni_daemon.workspace.last_copy import kept_folder
from omni_daemon.workspace.last_copy.before_expiry import taken_away
from omni_protocol.limits import MIB

ARCHIVE_BYTES = 4096 * MIB
ARCHIVE_SNAPSHOTS = 10_000
KEEP_DAYS = 30

# Each snapshot adds a pack, and git opens them all.
_PACKS = 64
# This file exists from when snapshots are dropped until their objects are gone too.
_UNFINISHED = "needs-repacking"


def reclaim(
    archive: SnapshotArchive,
    wanted: Collection[str],
    pinned: Collection[str],
    restored: Mapping[Transition, str],
) -> None:
    """Drops the snapshots that are not `wanted`, and then the oldest until the archive is in
    bounds.

    The `pinned` ones always stay. `restored` maps each step that omni itself wrote to its checkout;
    the files that such a step replaced are copied out before their snapshot goes. If this is
    cancelled, the next call finishes the work.
    """

    def expire(snapshots: Iterable[str]) -> None:
        for snapshot in snapshots:
            trio.from_thread.check_cancelled()
            for step, root in restored.items():
                if snapshot in step and (lost := taken_away(archive, step, root)):
                    kept_folder.write(
                        archive, lost, kept_folder.new_folder(archive.kept, root, lost)
                    )
            _forget(archive, snapshot)
        _repack(archive)

    unpinned = [snapshot for snapshot in archive.snapshots() if snapshot not in pinned]
    fresh = [each for each in unpinned if each in wanted and age_ns(each) < KEEP_DAYS * 86400e9]
    staying = fresh[-ARCHIVE_SNAPSHOTS:]
    if len(staying) < len(unpinned) or is_untidy(archive):
        expire({*unpinned} - {*staying})
    while staying and _size(archive) > ARCHIVE_BYTES:
        oldest = (len(staying) + 3) // 4
        expire(staying[:oldest])
        del staying[:oldest]


def is_untidy(archive: SnapshotArchive) -> bool:
    packs = list(archive.folder.glob("objects/pack/*.pack"))
    is_unfinished = (archive.folder / _UNFINISHED).exists()
    return is_unfinished or len(packs) > _PACKS or _size(archive) > ARCHIVE_BYTES


def _size(archive: SnapshotArchive) -> int:
    return sum(file.stat().st_size for file in archive.folder.glob("objects/*/*"))


def drop(archive: SnapshotArchive, snapshots: Iterable[str]) -> None:
    """Deletes these snapshots, and every object that no remaining snapshot holds."""
    for snapshot in snapshots:
        _forget(archive, snapshot)
    _repack(archive)


def _forget(archive: SnapshotArchive, snapshot: str) -> None:
    (archive.folder / _UNFINISHED).touch()
    (archive.folder / REFS / snapshot).unlink()


def _repack(archive: SnapshotArchive) -> None:
    if not archive.snapshots():
        shutil.rmtree(archive.folder, ignore_errors=not archive.folder.exists())
        return
    latest.drop_stale(archive)
    shutil.rmtree(archive.folder / "scratch", ignore_errors=True)
    # A killed git leaves these behind. A .keep file would hold its pack back from the repacking.
    for pattern in ("fast_import_crash_*", "objects/pack/*.keep", "objects/pack/*tmp*"):
        for file in archive.folder.glob(pattern):
            file.unlink()
    repack = ("repack", "-a", "-d", "--quiet", "--threads=1", "--window-memory=64m")
    archive.git.run_until_cancelled(*repack)
    archive.git.run_until_cancelled("prune", "--expire=now")
    (archive.folder / _UNFINISHED).unlink(missing_ok=True)


def holders(archive: SnapshotArchive, secret: bytes) -> list[str]:
    """Lists the snapshots that have `secret` in a file or in a file's name."""
    if not archive.snapshots():
        return []
    tainted = set()
    everything = ("cat-file", "--batch", "--batch-all-objects", "--unordered")
    with archive.git.open(*everything) as (_, output):
        while header := output.readline():
            tail = b""
            for chunk in object_chunks(output, header):
                if secret in tail + chunk and b" commit " not in header:
                    tainted.add(header.split()[0])
                tail = (tail + chunk)[-len(secret) :]
    reachable = ("rev-list", "--objects", "--no-object-names")
    return [
        snapshot
        for snapshot in archive.snapshots()
        if tainted and not tainted.isdisjoint(archive.git.run(*reachable, REFS + snapshot).split())
    ]
