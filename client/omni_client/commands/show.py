import re
from typing import Annotated

from omni_client import commands, terminal
from omni_client.connection import connect
from omni_client.options import Json, SessionOption, session_and_rest
from omni_client.parameters import Argument, Option
from omni_client.render.transcript import heading, message_block, transcript_blocks
from omni_protocol.requests.reading import Show
from omni_protocol.views import held_notice

GROUP = commands.READ

_MESSAGE = re.compile(r"-?[0-9]+|last-user|m[0-9a-f]{16}")


def run(
    words: Annotated[
        list[str] | None,
        Argument("[SESSION] [MSG]", "MSG is an index, -1, last-user or an id.", "session"),
    ] = None,
    *,
    session_option: SessionOption = None,
    everything: Annotated[bool, Option("-a --all", "Show every message.")] = False,
    as_json: Json = False,
) -> None:
    """Show the transcript's last 50 messages, or one message in full.

    Examples:
      omni show
      omni show -1
    """
    session, message = session_and_rest(words, session_option, "name")
    if session is None and message is not None and not _MESSAGE.fullmatch(message):
        session, message = message, None
    request = Show(session, message, None if everything else 50, brief=not (as_json or message))
    transcript = connect().call(request)
    if as_json:
        terminal.print_json(transcript)
    elif message:
        terminal.page(message_block(transcript.messages[0], in_full=True))
    else:
        shown = transcript.session
        terminal.page("\n".join([heading(shown), *transcript_blocks(transcript)]))
        if earlier := shown.message_count - len(transcript.messages):
            terminal.notice(f"{earlier:,} earlier messages: `omni show {shown.id} --all`.")
        if shown.held:
            terminal.notice(held_notice(shown.id, shown.held))
