from typing import Annotated

from omni_client import commands, terminal
from omni_client.connection import connect
from omni_client.options import SessionOption, Yes
from omni_client.parameters import Argument, Option
from omni_client.render.words import counted
from omni_protocol.errors import OmniError
from omni_protocol.requests.removal import Remove, WorktreeFate
from omni_protocol.requests.sessions import GetSession

GROUP = commands.SESSIONS


def run(
    sessions: Annotated[
        list[str] | None, Argument("SESSION...", "The sessions to delete.", "session")
    ] = None,
    *,
    session_option: SessionOption = None,
    force: Annotated[
        bool, Option("-f --force", "Delete a worktree even if it has unapplied changes.")
    ] = False,
    keep_worktree: Annotated[bool, Option("--keep-worktree", "Leave the worktree.")] = False,
    yes: Yes = False,
) -> None:
    """Delete sessions for good. Their forks keep the history that they share.

    A session's worktree goes with it. If that has changes that were not applied, rm refuses.
    """
    if force and keep_worktree:
        raise OmniError("usage", "--force and --keep-worktree exclude each other.", "Give one.")
    fate: WorktreeFate = "discard" if force else "keep" if keep_worktree else "if applied"
    daemon = connect()
    references = [*(sessions or ()), *([session_option] if session_option else ())] or ["."]
    found = [daemon.call(GetSession(reference, strict=True)) for reference in references]
    for session in {session.id: session for session in found}.values():
        size = counted(session.message_count, "message")
        terminal.confirm(f"Delete {session.id} ({session.title or 'untitled'}, {size})?", yes)
        kept = daemon.call(Remove(session.id, fate))
        terminal.err.line(f"Removed {session.id}.", "dim")
        terminal.notice(*(f"Its worktree stays: {folder}" for folder in kept))
