"""How far up from a directory Claude Code looks for its project."""

import os
from contextlib import suppress

_LONGEST_PATH = 4096


def lineage(cwd: str) -> list[str]:
    """Returns the directory and all above it, with links resolved."""
    folders = [os.path.realpath(cwd)]
    while (parent := os.path.dirname(folders[-1])) != folders[-1]:
        folders.append(parent)
    return folders


def project_folders(cwd: str) -> list[str]:
    """Returns the directory and those above it, up to the root of its checkout if it is in one."""
    folders = lineage(cwd)
    for count, folder in enumerate(folders, 1):
        if os.path.exists(f"{folder}/.git"):
            return folders[:count]
    return folders


def main_checkout(root: str) -> str:
    """Returns the checkout that `root` is a linked worktree of, or else `root`.

    Any folder can claim to be a worktree, so the repository must name it too.
    """
    with suppress(OSError, ValueError):
        records = _named_by(f"{root}/.git", "gitdir:")
        common = _named_by(f"{records}/commondir")
        is_listed = os.path.dirname(records) == f"{common}/worktrees"
        if is_listed and _named_by(f"{records}/gitdir") == f"{root}/.git":
            return common.removesuffix("/.git")
    return root


def _named_by(file: str, prefix: str = "") -> str:
    if not os.path.isfile(file):
        raise FileNotFoundError(file)
    with open(file, "rb") as opened:
        path = os.fsdecode(opened.read(_LONGEST_PATH)).removeprefix(prefix).strip()
    return os.path.realpath(os.path.join(os.path.dirname(file), path))
