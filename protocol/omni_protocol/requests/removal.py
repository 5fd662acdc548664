from typing import Literal

from omni_protocol.requests import Request

WorktreeFate = Literal["if applied", "discard", "keep"]


class Remove(Request[list[str]]):
    """Deletes a session and erases what no other session shares. Returns the worktrees kept."""

    method = "session.remove"
    slow = True

    session: str
    worktree: WorktreeFate = "if applied"
    """By default it goes too, and if it has unapplied changes the request is refused."""
