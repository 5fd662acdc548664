from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import SessionOption, Yes
from omni_client.cli.parameters import Argument, Option
from omni_client.render.files import list_losses
from omni_client.render.words import counted
from omni_client.sdk.connection import connect
from omni_protocol.errors import OmniError
from omni_protocol.requests.ls import GetSession
from omni_protocol.requests.rm import CheckRemoval, Remove, WorktreeFate

GROUP = commands.SESSIONS


def run(
    sessions: Annotated[
        list[str] | None, Argument("SESSION...", "The sessions to delete.", "session")
    ] = None,
    *,
    session_option: SessionOption = None,
    force: Annotated[
        bool, Option("-f --force", "List what only its worktree has, and delete that too.")
    ] = False,
    keep_worktree: Annotated[bool, Option("--keep-worktree", "Leave the worktree.")] = False,
    yes: Yes = False,
) -> None:
    """Delete sessions for good. Their forks keep the history that they share.

    Its snapshots and its worktree go with it. If the worktree has the only copy of a file or
    a commit, rm refuses.
    """
    if force and keep_worktree:
        raise OmniError("usage", "--force and --keep-worktree exclude each other.", "Give one.")
    fate: WorktreeFate = "discard" if force else "keep" if keep_worktree else "if applied"
    daemon = connect()
    references = [*(sessions or ()), *([session_option] if session_option else ())] or ["."]
    found = [daemon.call(GetSession(session=reference, strict=True)) for reference in references]
    for session in {session.id: session for session in found}.values():
        size = counted(session.message_count, "message")
        list_losses(session.id, daemon.call(CheckRemoval(session=session.id, worktree=fate)))
        terminal.confirm(f"Delete {session.id} ({session.title or 'untitled'}, {size})?", yes)
        kept = daemon.call(Remove(session=session.id, worktree=fate))
        terminal.err.line(f"Removed {session.id}.", "dim")
        words = "Its worktree stays:" if keep_worktree else "Its work is kept in"
        terminal.notice(*(f"{words} {folder}" for folder in kept))
