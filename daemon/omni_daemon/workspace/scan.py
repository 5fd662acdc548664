"""Finding the files that a checkout holds, as `git ls-files` would list them. Nothing here writes.

A scan brings an earlier one's folders up to date. It lists a folder again only if the folder's
status, or a rule for it, has changed, and it asks git only about the names that are new.
"""

import errno
import os
import stat
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import trio

from omni_daemon.workspace.checkout import Checkout, git_dir_at, head_of, is_linked_worktree
from omni_daemon.workspace.git import Git
from omni_daemon.workspace.git_rules import Repository
from omni_daemon.workspace.ignore_checker import IgnoreChecker
from omni_daemon.workspace.paths import is_within, parents
from omni_daemon.workspace.survey import UNTRUSTED, Clock, File, Folder, Known, holds, raw_stamp
from omni_protocol.errors import OmniError
from omni_protocol.limits import SNAPSHOT_FILES, UNTRACKED_FILE_BYTES

# Only a copy that ran away nests folders so deep, and following it would overflow the stack.
_DEEPEST = 200
_GONE = (FileNotFoundError, NotADirectoryError)


@dataclass
class Scan:
    """What a checkout holds now, including the files of submodules and nested repositories."""

    began_at: int
    head: str | None = None
    folders: dict[bytes, Folder] = field(default_factory=dict)
    """Each folder is here under the prefix of its paths, and comes before those inside it."""
    changed: list[tuple[bytes, File, int]] = field(default_factory=list)
    """The files that may differ from what the earlier scan saw, each with its path and ctime."""
    indexable: int = 0
    """How many files the stat index lacks, although it could have them."""
    ignored: set[bytes] = field(default_factory=set)
    left_out: set[bytes] = field(default_factory=set)
    """The files that are too large, and the files and folders that cannot be read."""
    apart: set[bytes] = field(default_factory=set)
    """The folders that somebody else is working in, such as nested worktrees."""
    repositories: set[bytes] = field(default_factory=set)
    """The submodules and nested repositories."""

    @cached_property
    def files(self) -> set[bytes]:
        paths = (prefix + name for prefix, each in self.folders.items() for name in each.files)
        return {*paths} - self.left_out

    @property
    def folder_permissions(self) -> dict[bytes, int]:
        return {
            prefix[:-1]: each.mode for prefix, each in self.folders.items() if prefix and each.mode
        }

    def hides(self, path: bytes) -> bool:
        return any(is_within(path, each) for each in (self.ignored, self.left_out, self.apart))


@dataclass(frozen=True)
class Scope:
    """What a scan leaves out, beyond what git ignores."""

    own_folder: Path
    """This is omni's data, which may lie inside the checkout."""
    others: Collection[str] = ()
    """The roots of nested repositories that someone else is working in."""
    ignored: Collection[bytes] = ()
    """Untracked files within these count as ignored."""


class Scanner:
    def __init__(self, checkout: Checkout, scope: Scope, checker: IgnoreChecker) -> None:
        """`checker` is for the checkout's own repository, and may have served earlier scans."""
        self._checker = checker
        self._found = Scan(began_at=time.time_ns())
        self._clock = Clock(self._found.began_at)
        self._checkout, self._others = checkout, scope.others
        self._root = os.fsencode(checkout.root) + b"/"
        self._own_folder = os.path.relpath(bytes(scope.own_folder), self._root)
        self._hidden = {*scope.ignored, *checkout.logins}
        self._hidden_in: dict[bytes, list[bytes]] = defaultdict(list)
        for path in self._hidden:
            name = path.rpartition(b"/")[2]
            self._hidden_in[path.removesuffix(name)].append(name)
        self._hiding: tuple[bytes, ...] = ()
        """The prefixes of the hidden folders that were entered, as they hold tracked files."""
        self._count = 0

    def run(self, top: Folder, suspects: Callable[[], Iterable[bytes]]) -> Scan:
        """Updates `top`. Of the files in the stat index, it looks only at the `suspects`."""
        if not (git_dir := git_dir_at(Path(self._checkout.root))):
            raise OmniError("directory_gone", f"{self._checkout.root} is no longer a git checkout.")
        self._found.head = head_of(self._checkout, git_dir)
        self._top = os.open(self._root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            self._visit_repository(top, b"", self._checkout.git, bytes(git_dir), os.stat(self._top))
            self._visit_files(suspects())
        finally:
            os.close(self._top)
        return self._found

    # Folders

    def _visit_repository(
        self, folder: Folder, prefix: bytes, git: Git, git_dir: bytes, status: os.stat_result
    ) -> None:
        places = [os.fsencode(f"{k}={v}") for k, v in sorted(git.env.items()) if k != "PATH"]
        known = folder.repository
        if not known or (known.git_dir, known.places) != (git_dir, places):
            known = folder.repository = Known(git_dir, places)
        with closing(IgnoreChecker()) if prefix else nullcontext(self._checker) as checker:
            checker.begin_scan()
            inner = Repository(git, prefix, known, self._clock, checker)
            self._visit(folder, prefix, status, inner, has_new_rules=inner.has_new_rules)

    def _visit(
        self,
        folder: Folder,
        prefix: bytes,
        status: os.stat_result,
        repository: Repository,
        *,
        has_new_rules: bool,
    ) -> None:
        is_stale = folder.stamp != raw_stamp(status)
        if is_stale or folder.gitignore_stamp is not None:
            has_new_rules |= self._has_new_gitignore(folder, prefix)
        if has_new_rules:
            repository.checker.forget_old_rules()
        is_retracked = prefix in repository.retracked
        may_hide = self._hiding or prefix in self._hidden_in
        if is_stale or has_new_rules or is_retracked or (may_hide and self._hides(folder, prefix)):
            folder.stamp = self._clock.folder_stamp(status)
            folder.mode = stat.S_IMODE(status.st_mode)
            self._list(folder, prefix, repository, {} if has_new_rules else folder.untracked)
        self._found.folders[prefix] = folder
        if folder.ignored:
            self._found.ignored.update(folder.ignored)
        self._count += len(folder.files)
        if self._count > SNAPSHOT_FILES:
            message = f"The repository has more than {SNAPSHOT_FILES:,} files."
            raise OmniError("too_large", message, "Add generated folders to .gitignore.")
        for name, inner in [*folder.folders.items()]:
            path = prefix + name
            if path in self._hidden:
                self._hiding += (path + b"/",)
            inner.may_be_repository |= is_retracked or has_new_rules
            try:
                self._enter(inner, path, repository, has_new_rules=has_new_rules)
            except _GONE:
                self._forget(inner, path)
                del folder.folders[name]
                folder.stamp, folder.is_changed = UNTRUSTED, True
            except OSError as error:
                _require_out_of_reach(error)
                self._forget(inner, path)
                self._found.left_out.add(path)

    def _has_new_gitignore(self, folder: Folder, prefix: bytes) -> bool:
        file, old = self._root + prefix + b".gitignore", folder.gitignore_stamp
        new = folder.gitignore_stamp = self._clock.stamp_at(file) if os.path.lexists(file) else None
        return old is not None if new is None else not holds(old, new)

    def _hides(self, folder: Folder, prefix: bytes) -> bool:
        """Says whether the scope may hide something that the folder's last listing kept."""
        if self._hiding and prefix.startswith(self._hiding):
            return True
        names = self._hidden_in.get(prefix, ())
        return bool(names) and any(name in folder.files or name in folder.folders for name in names)

    def _list(
        self, folder: Folder, prefix: bytes, repository: Repository, known: dict[bytes, bool]
    ) -> None:
        trio.from_thread.check_cancelled()
        files, folders = self._entries(prefix)
        untracked = [name for name in files if not repository.tracks(prefix + name)]
        untracked += (
            name + b"/"
            for name in folders
            if not (repository.tracks_within(prefix + name) or repository.tracks(prefix + name))
        )
        new = [name for name in untracked if name not in known]
        answers = repository.ignores([prefix + name.removesuffix(b"/") for name in new])
        known = known | dict(zip(new, answers, strict=True))
        folder.untracked, ignored = {name: known[name] for name in untracked}, set[bytes]()
        hidden_above = self._hidden.intersection(parents(prefix))
        for key, is_ignored in folder.untracked.items():
            name = key.removesuffix(b"/")
            if is_ignored:
                ignored.add(prefix + name)
            elif hidden := hidden_above | self._hidden.intersection([prefix + name]):
                ignored |= hidden
                folder.stamp = UNTRUSTED  # The next scan's scope may not hide it.
            else:
                continue
            (files if name == key else folders).remove(name)
        folder.ignored, folder.is_changed, folder.is_indexed = [*ignored], True, False
        folder.files = {name: folder.files.get(name) or File() for name in sorted(files)}
        folder.folders = {name: folder.folders.get(name) or Folder() for name in sorted(folders)}

    def _entries(self, prefix: bytes) -> tuple[set[bytes], set[bytes]]:
        """Returns the names of a folder's files and symbolic links, and those of its folders."""
        place = self._root + prefix
        os.lstat(place + b".")  # This fails if the folder can be listed but not entered.
        files, folders = set(), set()
        with os.scandir(place) as entries:
            for entry in entries:
                if entry.is_file(follow_symlinks=False) or entry.is_symlink():
                    files.add(entry.name)
                elif (
                    entry.is_dir(follow_symlinks=False) and prefix + entry.name != self._own_folder
                ):
                    folders.add(entry.name)
        return files - {b".git"}, folders - {b".git"}

    def _enter(
        self, folder: Folder, path: bytes, outer: Repository, *, has_new_rules: bool
    ) -> None:
        status = os.lstat(path, dir_fd=self._top)
        if folder.may_be_repository or folder.stamp != raw_stamp(status):
            if not stat.S_ISDIR(status.st_mode):
                raise NotADirectoryError
            if path.count(b"/") >= _DEEPEST:
                raise PermissionError
            folder.may_be_repository = not outer.tracks_within(path) and (
                outer.tracks(path) or os.path.lexists(self._root + path + b"/.git")
            )
            try:
                if folder.may_be_repository and self._enter_repository(folder, path, status, outer):
                    return
            except OmniError as error:
                if error.problem.kind == "too_large":
                    raise
                raise PermissionError from error
            has_new_rules, folder.repository = has_new_rules or bool(folder.repository), None
        self._visit(folder, path + b"/", status, outer, has_new_rules=has_new_rules)

    def _enter_repository(
        self, folder: Folder, path: bytes, status: os.stat_result, outer: Repository
    ) -> bool:
        """Returns False if the folder is no repository after all."""
        place = Path(os.fsdecode(self._root + path))
        if str(place) in self._others or is_linked_worktree(place):
            self._forget(folder, path)
            self._found.apart.add(path)
        elif git_dir := git_dir_at(place):
            git = Git.as_user(bytes(place), outer.git.env)
            self._visit_repository(folder, path + b"/", git, bytes(git_dir), status)
            self._found.repositories.add(path)
        elif outer.tracks(path) and (folder.repository or outer.has_submodule(path)):
            # A submodule's files without its repository, as in a worktree that omni made.
            borrowed = outer.known.git_dir
            git = replace(outer.git, cwd=bytes(place)).with_env(
                GIT_DIR=borrowed,
                GIT_WORK_TREE=bytes(place),
                GIT_INDEX_FILE=borrowed + b"/no such index",
            )
            self._visit_repository(folder, path + b"/", git, borrowed, status)
        else:
            return False
        return True

    def _forget(self, folder: Folder, path: bytes) -> None:
        """Empties a folder, and takes back whatever this scan has already found in it."""
        found, prefix = self._found, path + b"/"
        if prefix in found.folders:
            found.folders = {k: v for k, v in found.folders.items() if not k.startswith(prefix)}
            for paths in (found.ignored, found.left_out, found.apart, found.repositories):
                paths -= {each for each in paths if each.startswith(prefix)}
        folder.stamp, folder.repository = UNTRUSTED, None
        folder.files, folder.folders, folder.untracked = {}, {}, {}
        found.folders[prefix], folder.is_changed = folder, True

    # Files

    def _visit_files(self, suspects: Iterable[bytes]) -> None:
        found = self._found
        for path in suspects:
            name = path.rpartition(b"/")[2]
            if (folder := found.folders.get(path.removesuffix(name))) and name in folder.files:
                folder.is_indexed = folder.files[name].is_indexed = False
        for prefix, folder in found.folders.items():
            if not folder.is_indexed:
                self._look_in(folder, prefix)

    def _look_in(self, folder: Folder, prefix: bytes) -> None:
        unindexed = [(name, file) for name, file in folder.files.items() if not file.is_indexed]
        folder.is_indexed = not unindexed
        for name, file in unindexed:
            try:
                status = os.lstat(prefix + name, dir_fd=self._top)
            except _GONE:
                self._drop(folder, name)
                continue
            except OSError as error:
                _require_out_of_reach(error)
                self._leave_out(folder, prefix, name)
                continue
            if file.stamp != raw_stamp(status) or file.size > UNTRACKED_FILE_BYTES:
                self._note_change(folder, prefix, name, status)
            self._found.indexable += is_indexable(status, self._clock)

    def _note_change(
        self, folder: Folder, prefix: bytes, name: bytes, status: os.stat_result
    ) -> None:
        file, path, mode = folder.files[name], prefix + name, status.st_mode
        is_too_large = status.st_size > UNTRACKED_FILE_BYTES and name in folder.untracked
        if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
            self._drop(folder, name)
        elif is_too_large or not (stat.S_ISLNK(mode) or os.access(self._root + path, os.R_OK)):
            self._leave_out(folder, prefix, name)
        elif file.stamp != raw_stamp(status):
            file.stamp, file.mode, file.size = self._clock.stamp(status), mode, status.st_size
            folder.is_changed = True
            self._found.changed.append((path, file, status.st_ctime_ns))

    def _leave_out(self, folder: Folder, prefix: bytes, name: bytes) -> None:
        folder.files[name], folder.is_changed = File(), True
        self._found.left_out.add(prefix + name)

    def _drop(self, folder: Folder, name: bytes) -> None:
        """Takes out a file that went after its folder was looked at."""
        del folder.files[name]
        folder.stamp, folder.is_changed = UNTRUSTED, True


def _require_out_of_reach(error: OSError) -> None:
    """Raises the error unless it only says that one file or folder cannot be read."""
    if not (isinstance(error, PermissionError) or error.errno == errno.ENAMETOOLONG):
        raise error


def is_indexable(status: os.stat_result, clock: Clock) -> bool:
    """A large file is left out as soon as git stops tracking it, which its status does not show."""
    return clock.is_settled(status) and status.st_size <= UNTRACKED_FILE_BYTES
