from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json, SessionOption, Trust, session_and_rest
from omni_client.cli.parameters import Argument
from omni_client.interact import inputs
from omni_client.render.progress import Progress
from omni_client.sdk.connection import connect
from omni_protocol.requests.ask import Ask
from omni_protocol.requests.ls import GetSession

GROUP = commands.TALK


def run(
    words: Annotated[
        list[str] | None, Argument("[SESSION] TEXT", "The question.", "session")
    ] = None,
    *,
    session_option: SessionOption = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Ask a side question. A read-only copy answers, and the context does not change.

    It works while a turn runs.

    Examples:
      omni ask "which files has it changed so far?"
    """
    reference, typed = session_and_rest(words, session_option, "question")
    text = "\n\n".join(filter(None, (typed, inputs.piped_text())))
    daemon, progress = connect(trust=trust), Progress(show_reply=not as_json)
    session = daemon.call(GetSession(session=reference, strict=True))
    try:
        answer = daemon.call(Ask(text=text, session=session.id), meanwhile=progress.show)
    finally:
        progress.end_line()
    if as_json:
        terminal.print_json({"session": session.id, "reply": answer})
