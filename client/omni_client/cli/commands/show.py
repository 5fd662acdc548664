import re
from collections.abc import Iterator
from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json, SessionOption, session_and_rest
from omni_client.cli.parameters import Argument, Option
from omni_client.render.transcript import heading, in_order, message_block, note_block
from omni_client.sdk.connection import connect
from omni_protocol.requests.show import Show
from omni_protocol.views import ShownNote, Transcript, held_notice

GROUP = commands.READ

_MESSAGE = re.compile(r"-?[0-9]+|last-user|m[0-9a-f]{16}")


def run(
    words: Annotated[
        list[str] | None,
        Argument("[SESSION] [MSG]", "MSG is an index, -1, last-user or an id.", "session"),
    ] = None,
    *,
    session_option: SessionOption = None,
    everything: Annotated[
        bool, Option("-a --all", "Show every message, the summaries and the system prompt.")
    ] = False,
    in_full: Annotated[
        bool, Option("--full", "Unfold tool calls, results, reasoning and attached text.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show the transcript's last 50 messages, or one message in full.

    Examples:
      omni show
      omni show -1
      omni show --all --full
    """
    session, message = session_and_rest(words, session_option, "name")
    if session is None and message is not None and not _MESSAGE.fullmatch(message):
        session, message = message, None
    request = Show(
        session=session,
        message=message,
        last=None if everything else 50,
        brief=not (as_json or message or in_full),
    )
    transcript = connect().call(request)
    if as_json:
        terminal.print_json(transcript)
    elif message:
        terminal.page(message_block(transcript.messages[0], in_full=True))
    else:
        shown = transcript.session
        preface = _preface(transcript) if everything else ()
        terminal.page("\n".join([heading(shown), *preface, *_blocks(transcript, in_full)]))
        if earlier := shown.message_count - len(transcript.messages):
            terminal.notice(f"{earlier:,} earlier messages: `omni show {shown.id} --all`.")
        if shown.held:
            terminal.notice(held_notice(shown.id, shown.held))


def _preface(transcript: Transcript) -> Iterator[str]:
    facts = {"Title": transcript.session.title, "System instructions": transcript.system}
    for label, text in facts.items():
        if text:
            yield note_block(ShownNote("preface", f"{label}: {text}", None))


def _blocks(transcript: Transcript, in_full: bool) -> Iterator[str]:
    for item in in_order(transcript):
        if isinstance(item, ShownNote):
            yield note_block(item)
            yield from (message_block(each, in_full) for each in item.messages)
        else:
            yield message_block(item, in_full)
