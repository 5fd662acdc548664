"""The files that remember each checkout as it was at its last snapshot. They are only a cache."""

import hashlib
import os
from pathlib import Path

from msgspec import Struct

from omni_daemon.workspace import records, stat_index
from omni_daemon.workspace.archive import SnapshotArchive
from omni_daemon.workspace.ignore_checker import IgnoreChecker
from omni_daemon.workspace.scan import Scan
from omni_daemon.workspace.survey import Folder


class Latest(Struct, kw_only=True):
    snapshot: str
    tree: bytes
    record: bytes = b""
    """The blob of the snapshot's manifest."""
    top: Folder
    index_digest: bytes = b""
    """This identifies the stat index that `File.is_indexed` speaks of."""


class Held:
    """What stays in memory between the snapshots of a turn."""

    def __init__(self) -> None:
        self.latest: Latest | None = None
        self.checker = IgnoreChecker()

    def close(self) -> None:
        self.latest = None
        self.checker.close()


def load(archive: SnapshotArchive, root: str, held: Latest | None) -> Latest:
    """Prefers the one that was `held` in memory. Returns an empty one if neither is of use."""
    file = _cache_file(archive, root)
    found = _usable(archive, file, held) or _usable(archive, file, records.load(file, Latest))
    return found or Latest(snapshot="", tree=b"", top=Folder())


def save(archive: SnapshotArchive, root: str, latest: Latest) -> None:
    if archive.has(latest.snapshot):
        records.save(_cache_file(archive, root), latest, durable=False)


def update_index(archive: SnapshotArchive, root: str, latest: Latest, found: Scan) -> None:
    index = index_file(archive, root)
    if found.indexable > stat_index.WORTHWHILE_FILES:
        index.parent.mkdir(exist_ok=True)
        latest.index_digest = stat_index.write(index, root, found)
        save(archive, root, latest)
    elif not latest.index_digest:
        index.unlink(missing_ok=True)


def index_file(archive: SnapshotArchive, root: str) -> Path:
    return _cache_file(archive, root).with_suffix(".index")


def forget(archive: SnapshotArchive, root: str) -> None:
    _drop(_cache_file(archive, root))


def drop_stale(archive: SnapshotArchive) -> None:
    for file in archive.folder.glob("latest/*"):
        if not file.suffix and not _usable(archive, file, records.load(file, Latest)):
            _drop(file)


def drop_holding(archive: SnapshotArchive, secret: bytes) -> None:
    """A cache has names that no snapshot has, such as those of empty folders."""
    for file in [each for each in archive.folder.glob("latest/*") if secret in each.read_bytes()]:
        _drop(file)


def _drop(file: Path) -> None:
    for suffix in ("", ".index", ".new"):
        file.with_suffix(suffix).unlink(missing_ok=True)


def _usable(archive: SnapshotArchive, file: Path, found: Latest | None) -> Latest | None:
    if not found or not archive.has(found.snapshot):
        return None
    digest = found.index_digest
    return None if digest and digest != stat_index.digest_of(file.with_suffix(".index")) else found


def _cache_file(archive: SnapshotArchive, root: str) -> Path:
    return archive.folder / "latest" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
