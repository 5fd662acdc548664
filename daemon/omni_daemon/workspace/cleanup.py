"""Dropping snapshots: to bound an archive's size, and to erase a secret."""

import shutil
from collections.abc import Collection, Iterable

from omni_daemon.workspace.archive import REFS, Archive, object_chunks
from omni_daemon.workspace.capture import age_ns, drop_stale_caches
from omni_protocol.limits import MIB

ARCHIVE_BYTES = 4096 * MIB
ARCHIVE_SNAPSHOTS = 2000
KEEP_DAYS = 30

# Each snapshot adds a pack, and git opens them all.
_PACKS = 64


def reclaim(archive: Archive, wanted: Collection[str], pinned: Collection[str]) -> None:
    """Drops what is not `wanted`, then the oldest until within bounds. `pinned` ones all stay."""
    spare = [snapshot for snapshot in archive.snapshots() if snapshot not in pinned]
    fresh = [each for each in spare if each in wanted and age_ns(each) < KEEP_DAYS * 86400e9]
    kept = fresh[-ARCHIVE_SNAPSHOTS:]
    if len(kept) < len(spare) or is_untidy(archive):
        drop(archive, {*spare} - {*kept})
    while kept and _size(archive) > ARCHIVE_BYTES:
        oldest = (len(kept) + 3) // 4
        drop(archive, kept[:oldest])
        del kept[:oldest]


def is_untidy(archive: Archive) -> bool:
    packs = list(archive.folder.glob("objects/pack/*.pack"))
    return len(packs) > _PACKS or _size(archive) > ARCHIVE_BYTES


def _size(archive: Archive) -> int:
    return sum(file.stat().st_size for file in archive.folder.glob("objects/*/*"))


def drop(archive: Archive, snapshots: Iterable[str]) -> None:
    """Afterwards the archive holds no object but those of the remaining snapshots."""
    for snapshot in snapshots:
        (archive.folder / REFS / snapshot).unlink()
    if not archive.snapshots():
        shutil.rmtree(archive.folder, ignore_errors=not archive.folder.exists())
        return
    drop_stale_caches(archive)
    shutil.rmtree(archive.folder / "scratch", ignore_errors=True)
    # What a killed git leaves behind. A .keep file would hold its pack back from the repacking.
    for pattern in ("fast_import_crash_*", "objects/pack/*.keep", "objects/pack/*tmp*"):
        for leftover in archive.folder.glob(pattern):
            leftover.unlink()
    archive.git.run("repack", "-a", "-d", "--quiet", "--threads=1", "--window-memory=64m")
    archive.git.run("prune", "--expire=now")


def holders(archive: Archive, secret: bytes) -> list[str]:
    """The snapshots with `secret` in a file or in a file's name."""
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
