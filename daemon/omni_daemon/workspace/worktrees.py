"""Making and removing the git worktrees that attempts run in."""

import os
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from msgspec import Struct

from omni_daemon import children
from omni_daemon.workspace.archive import Archive
from omni_daemon.workspace.checkout import Checkout
from omni_daemon.workspace.git import Git
from omni_daemon.workspace.merge import Step
from omni_protocol.errors import OmniError


class Worktree(Struct, frozen=True):
    root: str
    origin: str
    """The root of the checkout that its changes are meant for."""
    repository: str
    base: str
    """The snapshot since which its changes have not been applied."""
    inherited: list[Step] = []
    """The unapplied changes of the worktree that it was made from."""
    next_effect: int | None = None
    owner: str | None = None
    """Kept for the caller: where in its log the worktree began, and whose it is."""

    def steps_to(self, snapshot: str) -> list[Step]:
        return [*self.inherited, (self.base, snapshot)]


def create(archive: Archive, origin: Checkout, snapshot: str, root: Path) -> None:
    """The worktree is at the snapshot's commit, and whatever differed from that is uncommitted."""
    record = archive.record(snapshot)
    git = replace(origin.git, umask=children.user_umask)
    inside = replace(git, cwd=str(root))
    if commit := _first_commit(git, record.head, "HEAD"):
        git.run("worktree", "add", "--quiet", "--detach", "--no-checkout", str(root), commit)
        inside.run("read-tree", "HEAD")
    else:
        # git cannot add a worktree to a repository without commits, so this one stands alone.
        git.run("init", "--quiet", "--template=", str(root))
        with suppress(FileNotFoundError):
            (root / ".git/info").mkdir()
            shutil.copy(Path(origin.repository, "info/exclude"), root / ".git/info")
    with archive.scratch() as folder:
        writer = archive.git.with_env(
            GIT_WORK_TREE=str(root), GIT_INDEX_FILE=bytes(folder / "index")
        )
        tree = archive.files_tree(snapshot)
        replace(writer, umask=record.umask).run("read-tree", "--reset", "-u", tree)
    for path, permissions in sorted(record.permissions.items(), reverse=True):
        with suppress(FileNotFoundError):  # a folder that held no file
            os.chmod(os.path.join(bytes(root), path), permissions)
    # Without its folder, git would report a submodule that was never fetched as deleted.
    for line in inside.run("ls-files", "-z", "--stage").split(b"\0"):
        if line.startswith(b"160000"):
            with suppress(FileExistsError, NotADirectoryError):
                os.makedirs(os.path.join(bytes(root), line.partition(b"\t")[2]))


def _first_commit(git: Git, *candidates: str | None) -> str | None:
    """A snapshot's commit may since have been rewritten and pruned."""
    for name in filter(None, candidates):
        words = ("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}")
        if commit := git.run(*words, accept=(0, 1)):
            return commit.decode().strip()
    return None


def remove(worktree: Worktree) -> None:
    if os.path.isdir(worktree.root):
        # Some tools, such as Go's module cache, leave folders that nobody may write to.
        for folder, subfolders, _ in os.walk(worktree.root):
            for place in (os.path.join(folder, name) for name in subfolders):
                if not os.path.islink(place) and not os.access(place, os.W_OK | os.X_OK):
                    os.chmod(place, 0o700)
        shutil.rmtree(worktree.root)
    # This fails if the worktree stood alone or the repository is gone: then nothing is left to do.
    with suppress(OmniError, FileNotFoundError):
        git = Git.as_user(worktree.repository, os.environ)
        git.run("worktree", "remove", "--force", "--force", worktree.root)
