"""Finding what would be lost with a worktree.

The search starts from all that is on the disk and takes away what is safe elsewhere, so that a kind
of file which nobody thought of is kept.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from omni_daemon.workspace.archive import SnapshotArchive
from omni_daemon.workspace.checkout import Checkout, git_dir_at, is_linked_worktree
from omni_daemon.workspace.commits import first_commit
from omni_daemon.workspace.git import Git, fields
from omni_daemon.workspace.last_copy import inherited_work, kept_folder
from omni_daemon.workspace.paths import shown
from omni_daemon.workspace.scan import Scan
from omni_daemon.workspace.versions import changed_since, live_version
from omni_daemon.workspace.worktrees import Worktree


class UnsavedWork(Struct):
    changes: list[bytes] = []
    """Changes that were not applied, deletions included."""
    files: list[bytes] = []
    """Files and folders that no snapshot holds."""
    history: list[str] = []
    """Descriptions of commits, staged files and other repositories, which cannot be moved as files.
    """
    inherited: list[bytes] = []
    """Uncommitted files that came from the origin, which has since lost or rewritten them."""
    kept_in: str | None = None
    """The folder that the files were moved to, once the worktree has been removed."""

    @property
    def names(self) -> list[str]:
        """Names what stops a removal. Inherited files do not, as they can be moved to `kept/`."""
        return [*map(shown, sorted({*self.changes, *self.files})), *self.history]


def find(
    archive: SnapshotArchive, worktree: Worktree, checkout: Checkout, found: Scan, now: str
) -> UnsavedWork:
    """Changes nothing. `now` is the snapshot that was made of `found`."""
    root = os.fsencode(checkout.root)
    changes = {path for path in map(os.fsencode, worktree.skipped) if path in found.files}
    for step in worktree.steps_to(now):
        changes |= {
            each.path for each in archive.differences(*step) if each.new or not each.unknown
        }
    own = git_dir_at(Path(checkout.root))
    assert own
    # The repositories of submodules stay here even when their folders are gone.
    repositories = {head.parent.parent: "" for head in own.glob("modules/**/logs/HEAD")}
    files, nested = [], found.apart | _worktrees_in(checkout)
    for path in _outside_snapshots(root, b"", found):
        folder, name = os.path.split(path)
        if path in nested:
            continue
        if name == b".git" and (inner := git_dir_at(Path(os.fsdecode(root + b"/" + folder)))):
            repositories[inner.resolve()] = shown(folder)
        elif path not in worktree.prepared or changed_since(root + b"/" + path, worktree.ready_at):
            files.append(path)
    history = [f"the worktree {shown(path)}" for path in sorted(nested)]
    history += [f"commit {commit[:12]}" for commit in _unheld_commits(checkout, own)]
    history += [f"the staged {shown(path)}" for path in _only_staged(checkout)]
    history += [
        f"the commits in {name or git_dir.name}"
        for git_dir, name in repositories.items()
        if _has_unpushed_commits(checkout.git, git_dir)
    ]
    given = {
        path: version
        for path, version in archive.files_of(now).items()
        if path not in changes and path not in worktree.prepared
    }
    inherited = inherited_work.missing_from_origin(archive, checkout, given, worktree.origin)
    return UnsavedWork(
        changes=sorted(changes), files=sorted(files), history=history, inherited=inherited
    )


def _worktrees_in(checkout: Checkout) -> set[bytes]:
    """Asks git's own records, which also know of worktrees in ignored folders."""
    links = Path(checkout.repository).glob("worktrees/*/gitdir")
    roots = (
        (link.parent / os.fsdecode(link.read_bytes().strip())).resolve().parent for link in links
    )
    top = Path(checkout.root)
    return {bytes(root.relative_to(top)) for root in roots if top in root.parents and root.exists()}


def _outside_snapshots(root: bytes, folder: bytes, found: Scan) -> Iterator[bytes]:
    for entry in list(os.scandir(os.path.join(root, folder))):
        path = os.path.join(folder, entry.name)
        if path in found.files or path == b".git":
            continue
        if not entry.is_dir(follow_symlinks=False):
            if entry.is_symlink() or entry.is_file():
                yield path
        elif entry.name == b".git" or found.hides(path) or not os.access(entry, os.R_OK | os.X_OK):
            yield path
        else:
            yield from _outside_snapshots(root, path, found)


def _unheld_commits(checkout: Checkout, git_dir: Path) -> list[str]:
    """Lists the commits that only this worktree's HEAD, reflog or private refs lead to."""
    git = checkout.git
    if not is_linked_worktree(Path(checkout.root)):
        return git.run("rev-list", "--all", "--reflog").decode().split()
    private = ("refs/worktree", "refs/bisect", "refs/rewritten")
    tips = git.run("for-each-ref", "--format=%(objectname)", *private).decode().split()
    tips += filter(None, [first_commit(git, "HEAD")])
    log = git_dir / "logs/HEAD"
    for line in log.read_bytes().splitlines() if log.exists() else ():
        tips += [word.decode() for word in line.split()[:2]]
    # A rebase or a merge that has stopped half way holds the uncommitted work in one of these.
    for stash in [*git_dir.glob("rebase-*/autostash"), *git_dir.glob("MERGE_AUTOSTASH")]:
        tips += stash.read_text().split()
    shared = Git.as_user(checkout.repository, git.env).with_env(GIT_DIR=checkout.repository)
    for other in Path(checkout.repository).glob("worktrees/*/HEAD"):
        head = other.read_text(errors="replace").strip()
        if not other.parent.samefile(git_dir) and not head.startswith("ref:"):
            tips.append(f"^{head}")
    words = ("rev-list", "--single-worktree", "--ignore-missing", "--stdin")
    lines = "".join(f"{tip}\n" for tip in tips).encode()
    return shared.run(*words, "--not", "--all", "--reflog", stdin=lines).decode().split()


def _only_staged(checkout: Checkout) -> Iterator[bytes]:
    """Yields the files whose staged version is neither in HEAD nor on the disk."""
    git, root = checkout.git, os.fsencode(checkout.root)
    empty_tree = git.run("hash-object", "-t", "tree", "--stdin").decode().strip()
    base = first_commit(git, "HEAD") or empty_tree
    raw = fields(git.run("diff-index", "--cached", "--ita-invisible-in-index", "-z", base))
    for line, path in zip(raw[::2], raw[1::2], strict=True):
        _, mode, _, blob, _ = line.split()
        live = live_version(root, path)
        if mode not in (b"000000", b"160000") and (not live or live.blob != blob.decode()):
            yield path


def _has_unpushed_commits(outer: Git, git_dir: Path) -> bool:
    # A submodule's settings name its folder, and git fails if that is gone.
    git = outer.with_env(GIT_DIR=bytes(git_dir), GIT_WORK_TREE=bytes(git_dir))
    return bool(git.run("rev-list", "-1", "--all", "--reflog", "--not", "--remotes"))


def move_to_kept(worktree: Worktree, work: UnsavedWork, kept: Path) -> str | None:
    """Moves the unsaved files into a new folder under `kept`, and returns it if there are any."""
    root = os.fsencode(worktree.root)
    changed = (path for path in work.changes if live_version(root, path))
    if not (paths := {*changed, *work.files, *work.inherited}):
        return None
    folder = kept_folder.new_folder(kept, worktree.root, paths)
    kept_folder.move(worktree.root, paths, folder)
    return str(folder)
