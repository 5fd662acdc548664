"""Reading the commits of the user's repository. A committed file needs no other copy."""

import os
from collections.abc import Iterable

from omni_daemon.workspace.archive import Version
from omni_daemon.workspace.checkout import Checkout
from omni_daemon.workspace.git import Git, fields
from omni_daemon.workspace.paths import parents


def first_commit(git: Git, *candidates: str | None) -> str | None:
    """Returns the first candidate that exists. A snapshot's commit may since have been pruned."""
    for name in filter(None, candidates):
        words = ("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}")
        if commit := git.run(*words, accept=(0, 1)):
            return commit.decode().strip()
    return None


def is_in_history(git: Git, commit: str) -> bool:
    """Says whether HEAD is the commit or descends from it."""
    return git.run("merge-base", commit, "HEAD", accept=(0, 1, 128)).decode().strip() == commit


def objects_since(git: Git, commit: str | None) -> set[str]:
    """Returns the objects that the refs, stashes and reflogs hold beyond the commit's history."""
    words = ("rev-list", "--objects", "--no-object-names", "--ignore-missing", "--all", "--reflog")
    older = [f"^{commit}"] if commit else []
    return {*git.run(*words, *older).decode().split()}


class CommittedFiles:
    """The files of one commit, and those at the HEAD of each repository that is `nested` in it."""

    def __init__(
        self, checkout: Checkout, commit: str | None = None, nested: Iterable[bytes] = ()
    ) -> None:
        root, env = os.fsencode(checkout.root), checkout.git.env
        self._gits = {path: Git.as_user(os.path.join(root, path), env) for path in (b"", *nested)}
        self.files: dict[bytes, Version] = {}
        for folder, git in self._gits.items():
            if found := first_commit(git, None if folder else commit, "HEAD"):
                for line in fields(git.run("ls-tree", "-r", "-z", found)):
                    mode, kind, blob, name = line.replace(b"\t", b" ", 1).split(b" ", 3)
                    if kind == b"blob":
                        version = Version(blob.decode(), int(mode, 8))
                        self.files[os.path.join(folder, name)] = version

    def holds(self, path: bytes, version: Version) -> bool:
        return path in self.files and self.files[path].blob == version.blob

    def read(self, path: bytes) -> bytes:
        folder = next((parent for parent in parents(path) if parent in self._gits), b"")
        return self._gits[folder].run("cat-file", "blob", self.files[path].blob)
