import shlex
from collections.abc import Iterator
from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json, SessionOption
from omni_client.cli.parameters import Argument, Option
from omni_client.cli.references import RANGE, session_and_message
from omni_client.render.sessions import mention_unfinished
from omni_client.render.transcript import heading, in_order, message_block, note_block
from omni_client.render.turns import turn_table
from omni_client.sdk.connection import connect
from omni_protocol.requests.show import ListTurns, Show, Turns
from omni_protocol.views import ShownNote, Transcript

GROUP = commands.READ


def run(
    words: Annotated[
        list[str] | None,
        Argument(
            "[SESSION[@REV]] [MSG]",
            "REV is a number from `log`. MSG is an index, -1, last-user, an id or a range.",
            "session",
        ),
    ] = None,
    *,
    session_option: SessionOption = None,
    everything: Annotated[
        bool, Option("-a --all", "Show every message, the summaries and the system prompt.")
    ] = False,
    in_full: Annotated[
        bool, Option("--full", "Unfold tool calls, results, reasoning and attached text.")
    ] = False,
    by_turn: Annotated[
        bool, Option("--turns", "One line a turn: its prompt, tool calls, files and tokens.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show the transcript's last 50 messages, a range, or one message in full.

    Examples:
      omni show
      omni show -1
      omni show 4-19
      omni show --turns
      omni show parser@3 --all --full
    """
    daemon = connect()
    session, message = session_and_message(daemon, words, session_option)
    if by_turn:
        _print_turns(daemon.call(ListTurns(session=session, messages=message, last=None)), as_json)
        return
    is_one = message and not RANGE.fullmatch(message)
    request = Show(
        session=session,
        message=message,
        last=None if everything else 50,
        brief=not (as_json or is_one or in_full),
        diffs=True,
    )
    transcript = daemon.call(request)
    if as_json:
        terminal.print_json(transcript)
    elif is_one:
        terminal.page(message_block(transcript.messages[0], in_full=True))
    else:
        shown = transcript.session
        preface = _preface(transcript) if everything else ()
        terminal.page("\n".join([heading(shown), *preface, *_blocks(transcript, in_full)]))
        if not message and (earlier := shown.message_count - len(transcript.messages)):
            again = shlex.quote(session) if session and "@" in session else shown.id
            terminal.notice(f"{earlier:,} earlier messages: `omni show {again} --all`.")
        mention_unfinished(shown)


def _print_turns(found: Turns, as_json: bool) -> None:
    if as_json:
        terminal.print_json(found.turns)
    elif found.turns:
        terminal.page(turn_table(found.turns))
        mention_unfinished(found.session)
    else:
        terminal.notice(f"Session {found.session.id} has no turns.")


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
