"""Making and removing the git worktrees that attempts run in."""

import os
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from msgspec import Struct

from omni_daemon.system.file_permissions import USER_UMASK
from omni_daemon.workspace.archive import SnapshotArchive, Transition
from omni_daemon.workspace.checkout import Checkout, sparse_paths
from omni_daemon.workspace.commits import first_commit
from omni_daemon.workspace.git import Git, fields
from omni_protocol.errors import OmniError


class Worktree(Struct, frozen=True, kw_only=True):
    """What omni records about a worktree that it made."""

    root: str
    origin: str
    """The root of the checkout that its changes are meant for."""
    repository: str
    base: str
    """The changes since this snapshot have not been applied."""
    inherited: list[Transition] = []
    """The unapplied changes of the worktree that it was made from."""
    next_effect: int | None = None
    """The id of the first file effect in the origin that the worktree's files do not include."""
    steps_done: int = 0
    """How many of that effect's steps they do include."""
    owner: str | None = None
    """The id of the session that it was made for."""
    branch: str | None = None
    """The branch that the origin was on."""
    is_being_made: bool = False
    """Nobody has been told of it yet, so nothing in it is anyone's work."""
    prepared: frozenset[bytes] = frozenset()
    """The files that the `prepare_worktree` command made."""
    ready_at: int = 0
    """When that command ended, in nanoseconds."""
    skipped: list[str] = []
    """Files that `apply` could not bring along."""
    is_given_away: bool = False
    """The user was told that the folder is theirs, so omni never removes it."""

    def steps_to(self, snapshot: str) -> list[Transition]:
        return [*self.inherited, (self.base, snapshot)]


def create(archive: SnapshotArchive, origin: Checkout, snapshot: str, root: Path) -> None:
    """Makes a worktree at the snapshot's commit, with the snapshot's other changes uncommitted."""
    manifest = archive.manifest(snapshot)
    git = replace(origin.git, umask=USER_UMASK.get())
    inside = replace(git, cwd=str(root))
    if commit := first_commit(git, manifest.head, "HEAD"):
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
        replace(writer, umask=manifest.umask).run("read-tree", "--reset", "-u", tree)
    for path, permissions in sorted(manifest.permissions.items(), reverse=True):
        with suppress(FileNotFoundError):  # git made no folder that held no file.
            os.chmod(os.path.join(bytes(root), path), permissions)
    # Without its folder, git would report a submodule that was never fetched as deleted.
    for line in inside.run("ls-files", "-z", "--stage").split(b"\0"):
        if line.startswith(b"160000"):
            with suppress(FileExistsError, NotADirectoryError):
                os.makedirs(os.path.join(bytes(root), line.partition(b"\t")[2]))
    _stay_sparse(origin.git, inside, root)


def _stay_sparse(origin: Git, inside: Git, root: Path) -> None:
    """Marks the files that a sparse checkout lacks, which git would otherwise take for deleted."""
    if sparse := sparse_paths(origin):
        tracked = sparse.intersection(fields(inside.run("ls-files", "-z")))
        absent = (path for path in tracked if not os.path.lexists(bytes(root) + b"/" + path))
        names = b"".join(path + b"\0" for path in absent)
        inside.run("update-index", "-z", "--skip-worktree", "--stdin", stdin=names)


def remove(worktree: Worktree) -> None:
    if not os.path.isdir(worktree.root) and not worktree.is_being_made:
        # It may have been moved, and git's entry for it may be all that holds its commits.
        return
    # Some tools, such as Go's module cache, leave folders that nobody may write to.
    for folder, subfolders, _ in os.walk(worktree.root):
        for place in (os.path.join(folder, name) for name in subfolders):
            if not os.path.islink(place) and not os.access(place, os.W_OK | os.X_OK):
                os.chmod(place, 0o700)
    with suppress(FileNotFoundError):
        shutil.rmtree(worktree.root)
    # This fails if the worktree stood alone or the repository is gone: then nothing is left to do.
    with suppress(OmniError, FileNotFoundError):
        git = Git.as_user(worktree.repository, os.environ)
        git.run("worktree", "remove", "--force", "--force", worktree.root)
