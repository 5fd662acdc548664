"""Taking a snapshot. Only the files whose status has changed are read."""

import os
import stat
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

import msgspec
import trio
from msgspec import Struct

from omni_daemon.workspace import latest, records, stat_index
from omni_daemon.workspace.archive import Manifest, SnapshotArchive, usual_permissions
from omni_daemon.workspace.checkout import Checkout
from omni_daemon.workspace.latest import Held, Latest
from omni_daemon.workspace.pack import Pack, object_id
from omni_daemon.workspace.paths import shown
from omni_daemon.workspace.scan import Scan, Scanner, Scope
from omni_daemon.workspace.survey import UNTRUSTED, File, Folder
from omni_daemon.workspace.versions import git_mode
from omni_protocol.errors import OmniError
from omni_protocol.limits import MIB, SNAPSHOT_BYTES

_SECOND = 10**9
# Snapshots expire by age, so an old one is not handed out again as if it were new.
_REUSE_FOR = 24 * 3600 * _SECOND
# The clock that dates files runs up to this far behind.
_TICK = _SECOND // 100
_COMMIT = b"tree %s\nauthor omni <> 0 +0000\ncommitter omni <> 0 +0000\n\n"


class FileSnapshot(Struct, frozen=True):
    id: str
    """The archive's name and the time. It stays the same while the checkout is unchanged."""
    manifest: Manifest

    @property
    def left_out(self) -> list[str]:
        return [*map(shown, self.manifest.left_out)]


def archive_name(snapshot: str) -> str:
    return snapshot.partition("-")[0]


def taken_at(snapshot: str) -> int:
    return int(snapshot.partition("-")[2])


def age_ns(snapshot: str) -> int:
    return time.time_ns() - taken_at(snapshot)


class Capture:
    """One scan of a checkout, of which a snapshot can be made."""

    def __init__(
        self, archive: SnapshotArchive, checkout: Checkout, scope: Scope, held: Held | None = None
    ) -> None:
        """`held` is brought up to date, and is of no more use unless `publish` then succeeds."""
        self._archive, self._root = archive, checkout.root
        self._drafts: records.Drafts = []
        with ExitStack() as stack:
            held = held or stack.enter_context(closing(Held()))
            scanner = Scanner(checkout, scope, held.checker)
            index = latest.index_file(archive, checkout.root)
            suspects: Callable[[], list[bytes]] = list
            if index.exists():
                suspects = stack.enter_context(stat_index.comparing(archive.git, index, self._root))
            self.latest = latest.load(archive, checkout.root, held.latest)
            if self.latest is not held.latest:
                held.checker.close()  # It may have read other rules than these stamps are of.
            held.latest = self.latest
            self.found = scanner.run(self.latest.top, suspects)

    def take(self, gone: Sequence[str] = (), before_ns: int | None = None) -> FileSnapshot:
        """Reads the files. The snapshot is in the archive only after `publish`.

        A file that has changed since `before_ns` is recorded as the last snapshot had it.
        """
        archive, found, last = self._archive, self.found, self.latest
        _update_totals(found)
        _check_size(last.top)
        archive.create()
        # Much may be known already, as after a change of branch, but asking takes a process.
        is_much = sum(file.size for _, file, _ in found.changed) > MIB
        with Pack(archive.folder, archive.objects() if is_much else ()) as pack:
            top = os.fsencode(self._root) + b"/"
            for path, file, changed_at in found.changed:
                trio.from_thread.check_cancelled()
                if before_ns and changed_at > before_ns:
                    file.stamp = UNTRUSTED
                else:
                    _add_file(pack, top + path, file)
            _update_trees(found, lambda content, old: pack.add(b"tree", content, known=old))
            manifest = _manifest(found, gone)
            record = pack.add(b"blob", msgspec.msgpack.encode(manifest), known=last.record)
            root = _root_tree(last.top, record)
            tree = pack.add(b"tree", root)
            if tree != last.tree or age_ns(last.snapshot) >= _REUSE_FOR:
                commit = pack.add(b"commit", _COMMIT % tree.hex().encode())
                last.snapshot = f"{archive.folder.name}-{time.time_ns()}"
                last.tree, last.record = tree, record
                self._drafts = pack.finish() + archive.draft_ref(last.snapshot, commit.hex())
        return FileSnapshot(last.snapshot, manifest)

    def publish(self) -> None:
        """It waits for the disk, but the files may already change again."""
        records.publish(self._drafts)
        # A running tool may write during the scan, and its file must not seem older than this.
        self._archive.confirm(self.latest.snapshot, self.found.began_at - _TICK)
        latest.update_index(self._archive, self._root, self.latest, self.found)

    def assume_copy(self, snapshot: str) -> None:
        """Records that a new worktree equals `snapshot`, so that no file of it need be read."""
        archive, found = self._archive, self.found
        versions = archive.files_of(snapshot)
        for path, file, _ in found.changed:
            if version := versions.get(path):
                file.git_mode, file.blob = version.mode, bytes.fromhex(version.blob)
            else:
                file.stamp = UNTRUSTED
        _update_totals(found)
        _update_trees(found, lambda content, _: object_id(b"tree", content))
        if self.latest.top.tree.hex().encode() != archive.files_tree(snapshot):
            # The worktree lacks some of the files, so the archive may lack these trees.
            for folder in found.folders.values():
                folder.tree, folder.is_changed = b"", True
        tree = bytes.fromhex(archive.tree_of(snapshot))
        copy = Latest(snapshot=snapshot, tree=tree, top=self.latest.top)
        latest.save(archive, self._root, copy)


def _add_file(pack: Pack, place: bytes, file: File) -> None:
    try:
        if stat.S_ISLNK(file.mode):
            file.blob = pack.add(b"blob", os.readlink(place), known=file.blob)
        else:
            file.blob = pack.add_file(place, known=file.blob)
        file.git_mode = git_mode(file.mode)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        file.stamp, file.blob = UNTRUSTED, b""


def _update_totals(found: Scan) -> None:
    """Also marks the folders above a changed one as changed."""
    for prefix, folder in reversed(found.folders.items()):
        if folder.is_changed:
            modes = Counter([file.mode for file in folder.files.values()])
            folder.total_size = sum(file.size for file in folder.files.values())
            for inner in folder.folders.values():
                folder.total_size += inner.total_size
                for mode, count in inner.total_modes.items():
                    modes[mode] += count
            folder.total_modes = dict(modes)
            found.folders[prefix[: prefix.rfind(b"/", 0, -1) + 1]].is_changed = True


def _update_trees(found: Scan, store: Callable[[bytes, bytes], bytes]) -> None:
    """`store` is given a tree's content and the folder's old tree, and returns the new one."""
    for folder in reversed(found.folders.values()):
        if folder.is_changed:
            content = _tree(folder)
            folder.tree, folder.is_changed = content and store(content, folder.tree), False


def _tree(folder: Folder) -> bytes:
    entries = {
        name: b"%o %s\0%s" % (file.git_mode, name, file.blob)
        for name, file in folder.files.items()
        if file.blob
    }
    for name, inner in folder.folders.items():
        if inner.tree:
            # Git sorts a folder as if its name ended in a slash.
            entries[name + b"/"] = b"40000 %s\0%s" % (name, inner.tree)
    return b"".join(entries[name] for name in sorted(entries))


def _root_tree(top: Folder, record: bytes) -> bytes:
    return (top.tree and b"40000 files\0" + top.tree) + b"100644 record\0" + record


def _manifest(found: Scan, gone: Sequence[str]) -> Manifest:
    modes = found.folders[b""].total_modes
    commonest = max(sorted(filter(stat.S_ISREG, modes)), key=modes.__getitem__, default=0o644)
    # Whoever may read a file may, as a rule, also run a program and enter a folder.
    umask = 0o777 & ~(commonest & 0o666 | (commonest & 0o444) >> 2)
    unusual = {
        mode
        for mode in filter(stat.S_ISREG, modes)
        if stat.S_IMODE(mode) != usual_permissions(mode, umask)
    }
    permissions = {
        prefix[:-1]: folder.mode
        for prefix, folder in found.folders.items()
        if folder.mode != 0o777 & ~umask and prefix and folder.tree
    }
    if unusual:
        permissions |= {
            prefix + name: stat.S_IMODE(file.mode)
            for prefix, folder in found.folders.items()
            if not unusual.isdisjoint(folder.total_modes)
            for name, file in folder.files.items()
            if file.mode in unusual
        }
    return Manifest(
        head=found.head,
        umask=umask,
        permissions=permissions,
        ignored=sorted(found.ignored),
        left_out=sorted(found.left_out),
        apart=sorted(found.apart),
        gone=[*gone],
    )


def _check_size(top: Folder) -> None:
    if top.total_size > SNAPSHOT_BYTES:
        message = f"The repository's files take more than {SNAPSHOT_BYTES // MIB:,} MiB."
        raise OmniError("too_large", message, "Add generated folders to .gitignore.")
