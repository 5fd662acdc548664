from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json
from omni_client.cli.parameters import Option
from omni_client.cli.race_options import Several
from omni_client.render.sessions import announce, mention_jobs, mention_unfinished
from omni_client.sdk.connection import connect
from omni_protocol.errors import OmniError
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.race import InterruptAll

GROUP = commands.TALK


def run(
    which: Several,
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
    if not which.is_one:
        if retract:
            raise OmniError("usage", "--retract takes one session.", "Run it once for each.")
        _interrupt_all(which, jobs=jobs, as_json=as_json)
        return
    result = connect().call(Interrupt(session=which.reference, retract=retract, jobs=jobs))
    session = result.session
    announce(session, as_json)
    if retract:
        terminal.notice(f"The prompt is in the draft: `omni draft {session.id} --edit`.")
    elif not result.was_running and not jobs:
        terminal.notice("No turn was running.")
    mention_jobs(session)
    mention_unfinished(session)


def _interrupt_all(which: Several, *, jobs: bool, as_json: bool) -> None:
    sessions = connect().call(InterruptAll(sessions=which.references, rivals=which.race, jobs=jobs))
    if as_json:
        terminal.print_json(sessions)
    for session in sessions:
        if not as_json:
            announce(session, as_json=False)
        mention_jobs(session)
