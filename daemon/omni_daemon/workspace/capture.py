"""Taking a snapshot. Only files whose status changed are read, into one `git fast-import`."""

import hashlib
import os
import stat
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import msgspec
import trio
from msgspec import Struct

from omni_daemon.workspace.archive import FILES, REFS, Manifest, SnapshotArchive, usual_permissions
from omni_daemon.workspace.checkout import Checkout, Scan
from omni_daemon.workspace.paths import shown
from omni_daemon.workspace.records import load, save
from omni_protocol.errors import OmniError
from omni_protocol.limits import MIB, SNAPSHOT_BYTES

_SECOND = 10**9
# Snapshots expire by age, so an old one is not handed out again as if it were new.
_REUSE_FOR = 24 * 3600 * _SECOND
# The clock that dates files runs up to this far behind.
_TICK = _SECOND // 100
_UNTRUSTED = 0


class FileSnapshot(Struct, frozen=True):
    id: str
    """The archive's name and the time. It stays the same while the checkout is unchanged."""
    manifest: Manifest

    @property
    def left_out(self) -> list[str]:
        return [*map(shown, self.manifest.left_out)]


class _Latest(Struct):
    """What the checkout looked like at its last snapshot. It is only a cache."""

    snapshot: str = ""
    tree: bytes = b""
    record: bytes = b""
    stamps: dict[bytes, int] = {}


def archive_name(snapshot: str) -> str:
    return snapshot.partition("-")[0]


def taken_at(snapshot: str) -> int:
    return int(snapshot.partition("-")[2])


def age_ns(snapshot: str) -> int:
    return time.time_ns() - taken_at(snapshot)


def take(
    archive: SnapshotArchive,
    checkout: Checkout,
    found: Scan,
    scanned_at: int,
    gone: Sequence[str] = (),
    before_ns: int | None = None,
) -> FileSnapshot:
    """A file that has changed since `before_ns` is recorded as the last snapshot had it."""
    archive.create()
    latest = load(cache_file(archive, checkout.root), _Latest)
    if not latest or not archive.has(latest.snapshot):
        latest = _Latest()
    root = os.fsencode(checkout.root) + b"/"
    stamps = _stamps(found, scanned_at)
    known = latest.stamps
    changed = [path for path, stamp in stamps.items() if not stamp or known.get(path) != stamp]
    too_new = []
    for path in changed:
        if stat.S_ISREG(found.files[path].st_mode) and not os.access(root + path, os.R_OK):
            found.left_out.add(path)
            del stamps[path], found.files[path]
        elif before_ns and found.files[path].st_ctime_ns > before_ns:
            del stamps[path]
            too_new.append(path)
    changed = [path for path in changed if path in stamps]
    stamps.update((path, _UNTRUSTED) for path in too_new if path in known)
    removed = [path for path in known if path not in stamps]
    manifest = _manifest(found, gone)
    record = msgspec.msgpack.encode(manifest)
    snapshot = latest.snapshot
    reusable = bool(snapshot) and age_ns(snapshot) < _REUSE_FOR
    if changed or removed or record != latest.record or not reusable:
        _check_size(found)
        snapshot = f"{archive.folder.name}-{time.time_ns()}"
        with archive.git.open("fast-import", "--quiet", "--done", "--depth=0") as (stream, output):
            _begin(stream, snapshot, latest.tree, record)
            stream.writelines(b"D %s\n" % _quoted(path) for path in removed)
            for path in changed:
                trio.from_thread.check_cancelled()
                if not _write_file(stream, root, path, found.files[path].st_mode):
                    stamps[path] = _UNTRUSTED
            stream.write(b'ls ""\n\ndone\n')
            stream.close()
            listed = output.read()
        tree = listed.split()[2]
        if reusable and tree == latest.tree:
            (archive.folder / REFS / snapshot).unlink()
            snapshot = latest.snapshot
        latest = _Latest(snapshot=snapshot, tree=tree, record=record, stamps=stamps)
        save(cache_file(archive, checkout.root), latest, durable=False)
    # A running tool may write during the scan, and its file must not seem older than this.
    archive.confirm(snapshot, scanned_at - _TICK)
    return FileSnapshot(snapshot, manifest)


def assume_copy(archive: SnapshotArchive, checkout: Checkout, found: Scan, snapshot: str) -> None:
    """Records that a new worktree equals `snapshot`, so that its first snapshot reads no file."""
    tree = archive.git.run("rev-parse", f"{REFS}{snapshot}^{{tree}}").strip()
    names = archive.git.run("ls-tree", "-r", "-z", "--name-only", archive.files_tree(snapshot))
    seen = _stamps(found, time.time_ns())
    stamps = {path: seen.get(path, _UNTRUSTED) for path in names.split(b"\0")[:-1]}
    save(
        cache_file(archive, checkout.root),
        _Latest(snapshot=snapshot, tree=tree, stamps=stamps),
        durable=False,
    )


def cache_file(archive: SnapshotArchive, root: str) -> Path:
    return archive.folder / "latest" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]


def drop_stale_caches(archive: SnapshotArchive) -> None:
    for file in archive.folder.glob("latest/*"):
        latest = load(file, _Latest)
        if not latest or not archive.has(latest.snapshot):
            file.unlink(missing_ok=True)


def _stamps(found: Scan, scanned_at: int) -> dict[bytes, int]:
    """Gives each file a number that changes whenever the file does.

    A file that changed just before the scan could change again within the same tick of the file
    system's clock. Its stamp is `_UNTRUSTED`, so it is read again the next time.
    """
    fine, coarse = scanned_at - _SECOND // 50, scanned_at - 2 * _SECOND
    return {
        path: hash((changed, status.st_mtime_ns, status.st_size, status.st_ino))
        if (changed := status.st_ctime_ns) < coarse or (changed < fine and changed % _SECOND)
        else _UNTRUSTED
        for path, status in found.files.items()
    }


def _manifest(found: Scan, gone: Sequence[str]) -> Manifest:
    modes = Counter(status.st_mode for status in found.files.values())
    commonest = max(filter(stat.S_ISREG, modes), key=modes.__getitem__, default=0o644)
    # Whoever may read a file may, as a rule, also run a program and enter a folder.
    umask = 0o777 & ~(commonest & 0o666 | (commonest & 0o444) >> 2)
    unusual = {
        mode
        for mode in filter(stat.S_ISREG, modes)
        if stat.S_IMODE(mode) != usual_permissions(mode, umask)
    }
    permissions = {path: mode for path, mode in found.folders.items() if mode != 0o777 & ~umask}
    if unusual:
        for path, status in found.files.items():
            if status.st_mode in unusual:
                permissions[path] = stat.S_IMODE(status.st_mode)
    return Manifest(
        head=found.head,
        umask=umask,
        permissions=permissions,
        ignored=sorted(found.ignored),
        left_out=sorted(found.left_out),
        apart=sorted(found.apart),
        gone=[*gone],
    )


def _check_size(found: Scan) -> None:
    if sum(status.st_size for status in found.files.values()) > SNAPSHOT_BYTES:
        message = f"The repository's files take more than {SNAPSHOT_BYTES // MIB:,} MiB."
        raise OmniError("too_large", message, "Add generated folders to .gitignore.")


def _begin(stream: IO[bytes], snapshot: str, base_tree: bytes, record: bytes) -> None:
    stream.write(f"commit {REFS}{snapshot}\ncommitter omni <> 0 +0000\ndata 0\n".encode())
    if base_tree:
        stream.write(b'M 040000 %s ""\n' % base_tree)
    stream.write(b"M 100644 inline record\ndata %d\n%s\n" % (len(record), record))


def _write_file(stream: IO[bytes], root: bytes, path: bytes, mode: int) -> bool:
    """Returns whether the file was still there."""
    try:
        if stat.S_ISLNK(mode):
            target = os.readlink(root + path)
            stream.write(b"M 120000 inline %s\ndata %d\n" % (_quoted(path), len(target)))
            stream.write(target + b"\n")
            return True
        git_mode = b"100755" if mode & stat.S_IXUSR else b"100644"
        with open(root + path, "rb") as file:
            while not _copy(file, stream, b"M %s inline %s\n" % (git_mode, _quoted(path))):
                trio.from_thread.check_cancelled()
                file.seek(0)
        return True
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        stream.write(b"D %s\n" % _quoted(path))
        return False


def _copy(file: IO[bytes], stream: IO[bytes], command: bytes) -> bool:
    """Returns False if the file shrank meanwhile, as a log may. Then it must be sent again."""
    size = os.fstat(file.fileno()).st_size
    first = file.read(min(size, MIB))
    left = size - len(first) if len(first) == MIB else 0
    stream.write(b"%sdata %d\n%s" % (command, len(first) + left, first))
    is_whole = True
    while left:
        chunk = file.read(min(left, MIB))
        is_whole = is_whole and bool(chunk)
        # Git was promised this many bytes.
        left -= stream.write(chunk or bytes(min(left, MIB)))
    stream.write(b"\n")
    return is_whole


def _quoted(path: bytes) -> bytes:
    escaped = path.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
    return b'"%s%s"' % (FILES, escaped)
