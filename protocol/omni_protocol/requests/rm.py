from typing import Literal

from msgspec import Struct

from omni_protocol.requests import Request

WorktreeFate = Literal["if applied", "discard", "keep", "set aside"]


class Remove(Request[list[str]], kw_only=True):
    """Deletes a session and erases what no other session shares. Returns the folders kept."""

    method = "session.remove"
    slow = True

    session: str
    worktree: WorktreeFate = "if applied"
    """By default the session's worktree is removed too, unless that would lose anything.

    In that case the request is refused. With `set aside`, such files move to a folder that omni
    keeps, and a worktree with commits of its own stays.
    """


class Losses(Struct):
    worktrees: dict[str, list[str]]
    """For each worktree, the files and commits that exist nowhere else."""
    snapshots: int
    """How many snapshots of files can no longer be reached through the session."""
    taken_away: list[str]
    """Files that an undo, a rerun or an apply replaced, and that only those snapshots hold."""
    notices: list[str] = []
    """These say what else the removal does, such as ending a background job."""


class CheckRemoval(Request[Losses], kw_only=True):
    """Reports which files a removal would lose. It fails if the removal would be refused."""

    method = "session.check_removal"
    effect = "reads"
    slow = True

    session: str
    worktree: WorktreeFate = "if applied"
