"""Finding a working tree of the user's, and asking git about it. Nothing here writes."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from omni_daemon.workspace.git import Git, fields
from omni_daemon.workspace.logins import homes, logins_within, private_folders
from omni_daemon.workspace.paths import shown
from omni_protocol.errors import OmniError

_COMMIT = re.compile("[0-9a-f]{40,64}")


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
            return Checkout(
                root=str(root),
                repository=os.path.realpath(common_dir(git_dir)),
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


def common_dir(git_dir: Path) -> Path:
    return git_dir / _first_line(git_dir / "commondir")


def head_of(checkout: Checkout, git_dir: Path) -> str | None:
    """Returns the commit that is checked out. Reading the files spares most scans a process."""
    line = _first_line(git_dir / "HEAD")
    if line.startswith("ref: refs/heads/"):
        line = _first_line(Path(checkout.repository, line.removeprefix("ref: ")))
    if _COMMIT.fullmatch(line):
        return line
    words = ("rev-parse", "--quiet", "--verify", "HEAD")
    return checkout.git.run(*words, accept=(0, 1)).decode().strip() or None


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
