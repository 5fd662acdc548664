"""The private bare repository that holds one repository's snapshots, and reading from it.

A snapshot is a ref to a commit with no parent. Its tree has the checkout under `files/`, and its
manifest in the file `record`. The archive shares no objects with the user's repository, so no `git
gc` there can harm it.
"""

import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO

import msgspec
from msgspec import Struct

from omni_daemon.workspace.git import Git, fields
from omni_daemon.workspace.paths import is_within, shown
from omni_daemon.workspace.records import Drafts
from omni_protocol.errors import OmniError
from omni_protocol.limits import MIB, TEXT_BYTES
from omni_protocol.views import FileChange

FILES = b"files/"
REFS = "refs/snapshots/"

_CONFIG = """\
[core]
repositoryformatversion = 0
bare = true
compression = 1
fsync = committed
protectNTFS = false
quotePath = false
[repack]
writeBitmaps = false
updateServerInfo = false
"""
# This overrides the .gitattributes inside a snapshot, which would convert bytes on the way out.
_ATTRIBUTES = "* -text -eol -filter -ident -working-tree-encoding\n"


Transition = tuple[str, str]
"""The change from one snapshot to another, as their ids."""


class Version(Struct, frozen=True):
    """One state of one file."""

    blob: str
    mode: int
    """The file's type and permissions, as `stat` gives them."""


class Manifest(Struct, dict=True, kw_only=True):
    """What a snapshot records beyond what git can express."""

    head: str | None
    """The commit that was checked out."""
    umask: int
    """Most files get their permissions from this."""
    permissions: dict[bytes, int]
    """The permissions of the files and folders that do not follow the umask."""
    ignored: list[bytes]
    left_out: list[bytes]
    """The files that were too large or could not be read."""
    apart: list[bytes] = []
    """The folders that somebody else was working in, such as nested worktrees."""
    gone: list[str] = []
    """At the end of a turn, this lists the ignored and oversized files that went missing in it."""

    @cached_property
    def _unseen(self) -> set[bytes]:
        return {*self.ignored, *self.left_out, *self.apart}

    def hides(self, path: bytes) -> bool:
        """Says whether `path` may have existed although the snapshot lacks it."""
        return is_within(path, self._unseen)

    def version(self, path: bytes, git_mode: bytes, blob: bytes) -> Version | None:
        mode = int(git_mode, 8)
        if stat.S_ISREG(mode):
            mode = stat.S_IFREG | self.permissions.get(path, usual_permissions(mode, self.umask))
        return Version(blob.decode(), mode) if mode else None

    def folder_permissions(self, path: bytes) -> int:
        return self.permissions.get(path, 0o777 & ~self.umask)


def usual_permissions(mode: int, umask: int) -> int:
    return (0o777 if mode & stat.S_IXUSR else 0o666) & ~umask


class Difference(Struct):
    path: bytes
    old: Version | None
    new: Version | None
    unknown: bool
    """One snapshot lacks the file only because it was ignored or left out then."""


def file_change(path: bytes, old: Version | None, new: Version | None) -> FileChange:
    return FileChange(shown(path), "added" if not old else "modified" if new else "deleted")


class SnapshotArchive:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.kept = folder.parent.with_name("kept")
        self.git = Git(
            str(folder),
            {
                "PATH": os.environ.get("PATH", os.defpath),
                "GIT_DIR": str(folder),
                "GIT_CONFIG_NOSYSTEM": "1",
                "GIT_LITERAL_PATHSPECS": "1",
            },
        )

    def create(self) -> None:
        if (self.folder / "HEAD").exists():
            return
        for name in ("objects/pack", "info", REFS):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        (self.folder / "config").write_text(_CONFIG)
        (self.folder / "info/attributes").write_text(_ATTRIBUTES)
        (self.folder / "HEAD").write_text("ref: refs/heads/unused\n")

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Gives a temporary folder inside the archive, where a redaction will reach it."""
        folder = self.folder / "scratch"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder)

    def snapshots(self) -> list[str]:
        """Lists the ids, oldest first. The refs are never packed, so each is a file."""
        return sorted(ref.name for ref in (self.folder / REFS).glob("*") if not ref.suffix)

    def has(self, snapshot: str) -> bool:
        return (self.folder / REFS / snapshot).exists()

    def draft_ref(self, snapshot: str, commit: str) -> Drafts:
        draft = self.folder / "objects/pack/tmp_ref"
        draft.write_text(f"{commit}\n")
        return [(draft, self.folder / REFS / snapshot)]

    def objects(self) -> set[bytes]:
        words = ("cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)")
        return {*map(bytes.fromhex, self.git.run(*words).decode().split())}

    def confirm(self, snapshot: str, time_ns: int) -> None:
        """Notes that the checkout was still as in the snapshot at that time."""
        os.utime(self.folder / REFS / snapshot, ns=(time_ns, time_ns))

    def confirmed_at(self, snapshot: str) -> int:
        return (self.folder / REFS / snapshot).stat().st_mtime_ns

    def manifest(self, snapshot: str) -> Manifest:
        if not self.has(snapshot):
            message = (
                "The snapshot of the files is gone: it expired, it held a redacted secret, or the "
                "daemon ended before it was stored."
            )
            hint = "No file was changed."
            if self.kept.exists():
                hint += f" Files that omni took out of a checkout are in {self.kept}."
            raise OmniError("not_found", message, hint)
        data = self.git.run("cat-file", "blob", f"{REFS}{snapshot}:record")
        return msgspec.msgpack.decode(data, type=Manifest)

    def differences(self, old: str, new: str) -> list[Difference]:
        before, after = self.manifest(old), self.manifest(new)
        raw = fields(self.git.run("diff-tree", "-r", "-z", REFS + old, REFS + new, "--", FILES))
        rows = {path: line[1:].split()[:4] for line, path in zip(raw[::2], raw[1::2], strict=True)}
        if (before.umask, before.permissions) != (after.umask, after.permissions):
            for line in fields(self.git.run("ls-tree", "-r", "-z", REFS + new, "--", FILES)):
                mode, _, blob, path = line.replace(b"\t", b" ", 1).split(b" ", 3)
                rows.setdefault(path, [mode, mode, blob, blob])
        found = []
        for name, (old_mode, new_mode, old_blob, new_blob) in sorted(rows.items()):
            path = name.removeprefix(FILES)
            was = before.version(path, old_mode, old_blob)
            now = after.version(path, new_mode, new_blob)
            if was != now:
                unknown = (not was and before.hides(path)) or (not now and after.hides(path))
                found.append(Difference(path=path, old=was, new=now, unknown=unknown))
        return found

    def changes(self, steps: Iterable[Transition]) -> list[FileChange]:
        net: dict[bytes, Difference] = {}
        for step in steps:
            for each in self.differences(*step):
                if not each.unknown:
                    net.setdefault(each.path, each).new = each.new
        changed = (each for _, each in sorted(net.items()) if each.old != each.new)
        return [file_change(each.path, each.old, each.new) for each in changed]

    def patch(self, old: str, new: str) -> str:
        """Returns a unified diff, cut off at the largest size that a message may have."""
        unknown = [each.path for each in self.differences(old, new) if each.unknown]
        with self.scratch() as folder:
            git = self.git.with_env(GIT_INDEX_FILE=bytes(folder / "index"))
            trees = [_tree_without(git, self.files_tree(each), unknown) for each in (old, new)]
        # Leaving early ends git with SIGPIPE.
        with self.git.open("diff-tree", "-p", "-M", *trees, accept=(0, -13)) as (_, output):
            text = output.read(TEXT_BYTES).decode(errors="replace")
            return text + "\n[The rest of the diff is left out.]\n" if output.read(1) else text

    def tree_of(self, snapshot: str) -> str:
        return self.git.run("rev-parse", f"{REFS}{snapshot}^{{tree}}").decode().strip()

    def files_tree(self, snapshot: str) -> bytes:
        name = f"{REFS}{snapshot}:files"
        tree = self.git.run("rev-parse", "--quiet", "--verify", name, accept=(0, 1))
        return (tree or self.git.run("mktree")).strip()

    def files_of(self, snapshot: str) -> dict[bytes, Version]:
        """Returns each file with the mode that git records, not its exact permissions."""
        files = {}
        for line in fields(self.git.run("ls-tree", "-r", "-z", REFS + snapshot, "--", FILES)):
            mode, _, blob, path = line.replace(b"\t", b" ", 1).split(b" ", 3)
            files[path.removeprefix(FILES)] = Version(blob.decode(), int(mode, 8))
        return files

    def blobs_of(self, snapshot: str) -> set[str]:
        return {version.blob for version in self.files_of(snapshot).values()}

    def read(self, blob: str) -> bytes:
        return self.git.run("cat-file", "blob", blob)

    def store(self, file: bytes) -> str:
        """Adds a blob that no snapshot holds. It lasts until the next clean-up."""
        return self.git.run("hash-object", "-w", "--no-filters", "--", file).decode().strip()

    def store_bytes(self, content: bytes) -> str:
        return self.git.run("hash-object", "-w", "--stdin", stdin=content).decode().strip()

    def merge_lines(self, ours: str, base: str, theirs: str) -> str | None:
        """Returns the merged blob, or None if the changes overlap or the file is binary."""
        with self.scratch() as folder, self.blobs() as read:
            files = [folder / name for name in ("ours", "base", "theirs")]
            for file, blob in zip(files, (ours, base, theirs), strict=True):
                with file.open("wb") as stream:
                    stream.writelines(read(blob))
            try:
                self.git.run("merge-file", "--quiet", *map(bytes, files))
            except OmniError:
                return None
            return self.store(bytes(files[0]))

    @contextmanager
    def blobs(self) -> Iterator[Callable[[str], Iterator[bytes]]]:
        """Gives a function that reads a blob in chunks. Each blob must be read to its end."""
        with self.git.open("cat-file", "--batch") as (requests, output):

            def read(blob: str) -> Iterator[bytes]:
                requests.write(blob.encode() + b"\n")
                requests.flush()
                return object_chunks(output, output.readline())

            yield read


def object_chunks(output: IO[bytes], header: bytes) -> Iterator[bytes]:
    """Yields the body that follows `header` in the output of `git cat-file --batch`."""
    damaged = OmniError("store", "A snapshot of the files is damaged.", "No file was changed.")
    size = header.rpartition(b" ")[2].strip()
    if not size.isdigit():
        raise damaged
    left = int(size)
    while left:
        if not (chunk := output.read(min(left, MIB))):
            raise damaged
        left -= len(chunk)
        yield chunk
    output.read(1)


def _tree_without(git: Git, tree: bytes, paths: list[bytes]) -> bytes:
    if not paths:
        return tree
    git.run("read-tree", tree)
    removals = b"".join(b"0 " + b"0" * 40 + b"\t" + path + b"\0" for path in paths)
    git.run("update-index", "-z", "--index-info", stdin=removals)
    return git.run("write-tree").strip()
