from typing import Annotated

from omni_client import commands, terminal
from omni_client.connection import connect
from omni_client.options import SessionOption, Yes
from omni_client.parameters import Argument
from omni_client.render.words import counted
from omni_protocol.requests.removal import Remove
from omni_protocol.requests.sessions import GetSession

GROUP = commands.SESSIONS


def run(
    sessions: Annotated[
        list[str] | None, Argument("SESSION...", "The sessions to delete.", "session")
    ] = None,
    *,
    session_option: SessionOption = None,
    yes: Yes = False,
) -> None:
    """Delete sessions for good. Their forks keep the history that they share."""
    daemon = connect()
    references = [*(sessions or ()), *([session_option] if session_option else ())] or ["."]
    found = [daemon.call(GetSession(reference, strict=True)) for reference in references]
    for session in {session.id: session for session in found}.values():
        size = counted(session.message_count, "message")
        terminal.confirm(f"Delete {session.id} ({session.title or 'untitled'}, {size})?", yes)
        daemon.call(Remove(session.id))
        terminal.err.line(f"Removed {session.id}.", "dim")
