"""Asking git what one repository tracks and ignores, unless the last answer is sure to hold."""

import os
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from omni_daemon.workspace.checkout import common_dir, sparse_paths
from omni_daemon.workspace.git import Git, fields
from omni_daemon.workspace.ignore_checker import IgnoreChecker
from omni_daemon.workspace.paths import parents
from omni_daemon.workspace.survey import Clock, Known, holds, raw_stamp

_NAMING_FILES = r"^(core\.excludesfile|include\.path|includeif\..*\.path)$"
_RULES = b".gitignore"
_CHECKSUM_BYTES = 20


def _index_stamp(index: bytes, clock: Clock) -> int:
    """An index ends in a checksum, unless that is turned off. So a new one too can be trusted."""
    with suppress(OSError), open(os.open(index, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        file.seek(-_CHECKSUM_BYTES, os.SEEK_END)
        if checksum := int.from_bytes(file.read()):
            return hash((raw_stamp(os.fstat(file.fileno())), checksum))
    return clock.stamp_at(index)


class Repository:
    """Brings `known` up to date. Paths start at the checkout's root, and `prefix` leads here."""

    def __init__(
        self, git: Git, prefix: bytes, known: Known, clock: Clock, checker: IgnoreChecker
    ) -> None:
        self.git, self.known, self.checker, self._prefix = git, known, checker, prefix
        self.retracked: set[bytes] = set()
        """The folders above each path that git has begun or ceased to track, ending in slashes."""
        # Each stamp is taken before git reads the file, so a change in between is seen next time.
        index_stamp = _index_stamp(os.fsencode(git.env.get("GIT_INDEX_FILE", self._index)), clock)
        has_new_sparse_rules = False
        if not holds(known.index_stamp, index_stamp):
            self._read_index()
            has_new_sparse_rules = self._find_sparse_rules()
        known.index_stamp = index_stamp
        stamps = known.rule_stamps
        self.has_new_rules = not stamps or not all(
            holds(stamp, clock.stamp_at(file)) for file, stamp in stamps.items()
        )
        if self.has_new_rules:
            known.rule_stamps = {file: clock.stamp_at(file) for file in self._rule_files()}
        self.has_new_rules |= has_new_sparse_rules

    def tracks(self, path: bytes) -> bool:
        name = path.removeprefix(self._prefix)
        return self._first_from(name) == name

    def tracks_within(self, folder: bytes) -> bool:
        start = folder.removeprefix(self._prefix) + b"/"
        return self._first_from(start).startswith(start)

    def has_submodule(self, path: bytes) -> bool:
        name = path.removeprefix(self._prefix)
        return self.git.run("ls-files", "--stage", "--", name).startswith(b"160000")

    def ignores(self, paths: Sequence[bytes]) -> Iterator[bool]:
        names = [path.removeprefix(self._prefix) for path in paths]
        sparse = tuple(self.known.sparse_rules)
        if any(name.startswith(sparse) for name in names):
            with closing(IgnoreChecker(with_index=True)) as checker:
                yield from checker.ignores(self.git, names)
        else:
            yield from self.checker.ignores(self.git, names)

    @property
    def _index(self) -> bytes:
        return self.known.git_dir + b"/index"

    def _first_from(self, name: bytes) -> bytes:
        at = bisect_left(tracked := self.known.tracked, name)
        return tracked[at] if at < len(tracked) else b""

    def _read_index(self) -> None:
        before, now = self.known.tracked, fields(self.git.run("ls-files", "-z"))
        if before != now:
            self.known.tracked = now
            names = {*before}.symmetric_difference(now)
            above = {self._prefix + name.rpartition(b"/")[0] + b"/" for name in names}
            self.retracked = {each + b"/" for folder in above for each in parents(folder)}
            self.retracked.add(self._prefix)

    def _find_sparse_rules(self) -> bool:
        """Says whether any that bears on a folder on the disk may have changed with the index."""
        known, top = self.known, os.fsencode(self.git.cwd) + b"/"
        files = [name for name in known.tracked if name.endswith(_RULES)]
        missing = {name for name in files if not os.path.lexists(top + name)}
        sparse = missing and missing & sparse_paths(self.git)
        before, known.sparse_rules = known.sparse_rules, [n.removesuffix(_RULES) for n in sparse]
        return any(os.path.isdir(top + prefix) for prefix in {*before, *known.sparse_rules})

    def _rule_files(self) -> Iterator[bytes]:
        """Yields each file, existing or not, whose change could make git ignore something else."""
        env, git_dir = self.git.env, Path(os.fsdecode(self.known.git_dir))
        common, home = common_dir(git_dir), Path(env.get("HOME", "/"))
        own = Path(env.get("XDG_CONFIG_HOME") or home / ".config", "git")
        yield from map(bytes, [common / "config", git_dir / "config.worktree", own / "config"])
        yield from map(bytes, [common / "info/exclude", own / "ignore"])
        yield os.fsencode(env.get("GIT_CONFIG_GLOBAL") or home / ".gitconfig")
        yield os.fsencode(env.get("GIT_CONFIG_SYSTEM") or "/etc/gitconfig")
        words = ("config", "-z", "--show-origin", "--type=path", "--get-regexp", _NAMING_FILES)
        found, cwd = fields(self.git.run(*words, accept=(0, 1))), os.fsencode(self.git.cwd)
        for origin, setting in zip(found[::2], found[1::2], strict=True):
            yield (file := os.path.join(cwd, origin.removeprefix(b"file:")))
            key, _, named = setting.partition(b"\n")
            yield os.path.join(cwd if key.startswith(b"core") else os.path.dirname(file), named)
            if key.startswith(b"includeif.onbranch"):
                yield bytes(git_dir / "HEAD")
