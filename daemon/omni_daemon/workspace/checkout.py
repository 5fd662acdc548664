"""A working tree of the user's, and the files that it holds. Nothing here writes."""

import os
import stat
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import trio

from omni_daemon.workspace.git import Git, fields
from omni_daemon.workspace.logins import homes, logins_within, private_folders
from omni_daemon.workspace.paths import is_within, parents, shown
from omni_protocol.errors import OmniError
from omni_protocol.limits import SNAPSHOT_FILES, UNTRACKED_FILE_BYTES

_BULK = 256


@dataclass(frozen=True)
class Checkout:
    root: str
    repository: str
    """The git directory that all worktrees of one repository share."""
    git: Git
    logins: frozenset[bytes]
    """The engines' login files that lie inside it. They count as ignored."""


def find_checkout(directory: str, env: Mapping[str, str]) -> Checkout | None:
    """Finds the working tree that `directory` is part of. `env` locates the user's git settings."""
    checkout = enclosing_checkout(directory, env)
    return None if not checkout or _only_encloses(checkout, directory, env) else checkout


def enclosing_checkout(directory: str, env: Mapping[str, str]) -> Checkout | None:
    """Finds the working tree that git would use in `directory`, even one such as a home folder."""
    start = Path(os.path.realpath(directory))
    if not os.path.isdir(start):
        return None
    for root in (start, *start.parents):
        if git_dir := git_dir_at(root):
            repository = os.path.realpath(git_dir / _first_line(git_dir / "commondir"))
            return Checkout(
                root=str(root),
                repository=repository,
                git=Git.as_user(str(root), env),
                logins=logins_within(root, env),
            )
    return None


def _only_encloses(checkout: Checkout, directory: str, env: Mapping[str, str]) -> bool:
    """Recognises a dotfiles repository, whose folder also holds keys, logins and documents."""
    if any(folder.is_relative_to(checkout.root) for folder in _personal_folders(env)):
        return True
    folder = os.path.relpath(os.path.realpath(directory), checkout.root)
    if folder == "." or not (_is_dot_folder(checkout, env) or _hides_untracked_files(checkout)):
        return False
    # A project can show either sign too, but it tracks the folders that people work in.
    with suppress(OmniError):
        return not checkout.git.run("ls-files", "--", folder)
    return True


def _is_dot_folder(checkout: Checkout, env: Mapping[str, str]) -> bool:
    root = Path(checkout.root)
    return root.name.startswith(".") and root.parent in homes(env)


def _personal_folders(env: Mapping[str, str]) -> list[Path]:
    inside = ("", ".config", ".local/share", *private_folders())
    names = [f"{home}/{name}" for home in homes(env) for name in inside]
    names += ["/", env.get("XDG_CONFIG_HOME", "")]
    return [Path(os.path.realpath(name)) for name in names if os.path.isabs(name)]


def _hides_untracked_files(checkout: Checkout) -> bool:
    with suppress(OSError, OmniError):
        # Reading the file first spares nearly every turn a process.
        if b"showuntrackedfiles" in Path(checkout.repository, "config").read_bytes().lower():
            words = ("config", "--local", "status.showUntrackedFiles")
            return checkout.git.run(*words).strip().lower() in (b"no", b"false", b"off", b"0")
    return False


def git_dir_at(root: Path) -> Path | None:
    git_dir = root / ".git"
    if os.path.isfile(git_dir):
        git_dir = root / _first_line(git_dir).removeprefix("gitdir: ")
    return git_dir if os.path.isfile(git_dir / "HEAD") else None


def is_linked_worktree(root: Path) -> bool:
    git_dir = git_dir_at(root)
    return bool(git_dir and (git_dir / "commondir").exists())


def branch_of(checkout: Checkout) -> str | None:
    words = ("symbolic-ref", "--quiet", "--short", "HEAD")
    return shown(checkout.git.run(*words, accept=(0, 1)).strip()) or None


def is_ignored(checkout: Checkout, file: Path) -> bool:
    path = bytes(file.relative_to(checkout.root))
    if path.split(b"/")[0] == b".git" or path in checkout.logins:
        return True
    words = ("ls-files", "--others", "--ignored", "--exclude-standard", "--", path)
    return bool(checkout.git.run(*words))


def sparse_paths(git: Git) -> set[bytes]:
    """Returns the tracked files that a sparse checkout leaves off the disk."""
    return {line[2:] for line in fields(git.run("ls-files", "-z", "-t")) if line.startswith(b"S")}


def _first_line(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes().partition(b"\n")[0].rstrip(b"\r"))
    except OSError:
        return ""


@dataclass
class Scan:
    """What a checkout holds now, including the files of submodules and nested repositories."""

    head: str | None = None
    files: dict[bytes, os.stat_result] = field(default_factory=dict)
    folders: dict[bytes, int] = field(default_factory=dict)
    """The permissions of each folder that leads to a file."""
    ignored: set[bytes] = field(default_factory=set)
    left_out: set[bytes] = field(default_factory=set)
    """The files that are too large or cannot be read."""
    apart: set[bytes] = field(default_factory=set)
    """The folders that somebody else is working in, such as nested worktrees."""
    repositories: set[bytes] = field(default_factory=set)
    """The submodules and nested repositories."""

    def hides(self, path: bytes) -> bool:
        return any(is_within(path, each) for each in (self.ignored, self.left_out, self.apart))


def scan(
    checkout: Checkout,
    own_folder: Path,
    others: Collection[str] = (),
    ignored: Collection[bytes] = (),
) -> Scan:
    """Lists a checkout's files.

    It skips `own_folder`, which is omni's data and may lie inside the checkout. It also skips
    `others`, the roots of nested repositories that someone else is working in. Untracked files
    within `ignored` count as ignored.
    """
    root = os.fsencode(checkout.root)
    scanner = _Scanner(
        root, os.path.relpath(bytes(own_folder), root), others, {*ignored, *checkout.logins}
    )
    head = ("rev-parse", "--quiet", "--verify", "HEAD")
    with checkout.git.open(*head, accept=(0, 1)) as (_, output):
        scanner.visit(checkout.git, b"")
        scanner.found.head = output.read().decode().strip() or None
    return scanner.found


class _Scanner:
    def __init__(
        self, root: bytes, own_folder: bytes, others: Collection[str], ignored: set[bytes]
    ) -> None:
        self.found = Scan()
        self._root = root + b"/"
        self._own_folder = own_folder
        self._others = others
        self._ignored = ignored
        self._enterable = {b"": True}

    def visit(self, git: Git, prefix: bytes) -> None:
        """Adds what the repository at `prefix` lists, by its own ignore rules."""
        trio.from_thread.check_cancelled()
        others = ("ls-files", "-z", "--others", "--exclude-standard")
        # The walks for untracked and ignored files run while the tracked ones are looked at.
        with (
            git.open(*others) as (_, untracked),
            git.open(*others, "--ignored", "--directory") as (_, ignored),
        ):
            inner = self._add_tracked(fields(git.run("ls-files", "-z")), prefix)
            inner += self._add(fields(untracked.read()), prefix, tracked=False)
            self._add_ignored(fields(ignored.read()), prefix)
        for path in dict.fromkeys(inner):
            try:
                self._visit_inner(git, prefix, path)
            except OmniError as error:
                if error.problem.kind == "too_large":
                    raise
                self.found.left_out.add(path)

    def _add_tracked(self, names: list[bytes], prefix: bytes) -> list[bytes]:
        """Works as `_add`, but takes plain files in bulk, since every writing call waits for it."""
        self._require_room(len(names))
        inner = []
        root = os.open(self._root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for start in range(0, len(names), _BULK):
                bulk = names[start : start + _BULK]
                if not self._add_if_plain([prefix + name for name in bulk], root):
                    inner += self._add(bulk, prefix, tracked=True)
        finally:
            os.close(root)
        return inner

    def _add_if_plain(self, paths: list[bytes], root: int) -> bool:
        with suppress(OSError):
            if all(map(self._can_enter, {path.rpartition(b"/")[0] for path in paths})):
                statuses = [os.lstat(path, dir_fd=root) for path in paths]
                if all(map(stat.S_ISREG, {status.st_mode for status in statuses})):
                    self.found.files.update(zip(paths, statuses, strict=True))
                    return True
        return False

    def _require_room(self, more: int) -> None:
        if len(self.found.files) + more > SNAPSHOT_FILES:
            message = f"The repository has more than {SNAPSHOT_FILES:,} files."
            raise OmniError("too_large", message, "Add generated folders to .gitignore.")

    def _add(self, names: list[bytes], prefix: bytes, *, tracked: bool) -> list[bytes]:
        """Returns the names that are folders: git lists another repository as one name."""
        self._require_room(len(names))
        inner = []
        for name in names:
            path = prefix + name.removesuffix(b"/")
            if not tracked and (hidden := self._ignored.intersection([path, *parents(path)])):
                self.found.ignored |= hidden
                continue
            try:
                if not self._can_enter(path.rpartition(b"/")[0]):
                    continue
                status = os.lstat(self._root + path)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except PermissionError:
                self.found.left_out.add(path)
                continue
            if stat.S_ISDIR(status.st_mode):
                inner.append(path)
            elif not tracked and status.st_size > UNTRACKED_FILE_BYTES:
                self.found.left_out.add(path)
            elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                self.found.files[path] = status
        return inner

    def _can_enter(self, folder: bytes) -> bool:
        """The index may still list files below a folder that has since become a symlink."""
        known = self._enterable.get(folder)
        if known is None:
            known = folder != self._own_folder and self._can_enter(folder.rpartition(b"/")[0])
            if known:
                status = os.lstat(self._root + folder)
                if known := stat.S_ISDIR(status.st_mode):
                    self.found.folders[folder] = stat.S_IMODE(status.st_mode)
            self._enterable[folder] = known
        return known

    def _add_ignored(self, names: list[bytes], prefix: bytes) -> None:
        paths = {prefix + name.removesuffix(b"/") for name in names}
        # git also names a folder that no rule matches, if all that is in it is ignored.
        paths -= {parent for path in paths for parent in parents(path)}
        self.found.ignored |= {path for path in paths if not is_within(path, [self._own_folder])}

    def _visit_inner(self, outer: Git, prefix: bytes, path: bytes) -> None:
        folder = self._root + path
        place = Path(os.fsdecode(folder))
        if str(place) in self._others or is_linked_worktree(place):
            self.found.apart.add(path)
        elif git_dir_at(place):
            self.found.repositories.add(path)
            self.visit(Git.as_user(folder, outer.env), path + b"/")
        elif os.listdir(folder) and _is_submodule(outer, path.removeprefix(prefix)):
            # A submodule's files without its repository, as in a worktree that omni made.
            git_dir = outer.run("rev-parse", "--absolute-git-dir").removesuffix(b"\n")
            no_index = git_dir + b"/no such index"
            git = outer.with_env(GIT_DIR=git_dir, GIT_WORK_TREE=folder, GIT_INDEX_FILE=no_index)
            self.visit(replace(git, cwd=folder), path + b"/")


def _is_submodule(git: Git, name: bytes) -> bool:
    return git.run("ls-files", "--stage", "--", name).startswith(b"160000")
