from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json, Which
from omni_client.cli.parameters import Option
from omni_client.render.sessions import announce, mention_jobs
from omni_client.sdk.connection import connect
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.views import held_notice

GROUP = commands.TALK


def run(
    which: Which,
    *,
    retract: Annotated[
        bool, Option("--retract", "Also take the turn back, and put its prompt in the draft.")
    ] = False,
    jobs: Annotated[bool, Option("--jobs", "Also end the session's background jobs.")] = False,
    as_json: Json = False,
) -> None:
    """Stop the turn and the command that it is running.

    The prompt and the partial reply stay in the context. Queued messages are held.
    Background jobs go on.
    """
    result = connect().call(Interrupt(session=which.reference, retract=retract, jobs=jobs))
    session = result.session
    announce(session, as_json)
    if retract:
        terminal.notice(f"The prompt is in the draft: `omni draft {session.id} --edit`.")
    elif not result.was_running and not jobs:
        terminal.notice("No turn was running.")
    mention_jobs(session)
    if session.held:
        terminal.notice(held_notice(session.id, session.held))
