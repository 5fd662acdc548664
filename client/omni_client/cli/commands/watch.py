from collections.abc import Iterator
from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json, Which
from omni_client.cli.parameters import Option
from omni_client.render import transcript
from omni_client.render.inbox import item_block
from omni_client.render.words import status_label
from omni_client.sdk.connection import Connection, connect
from omni_client.terminal import err, out
from omni_protocol import events
from omni_protocol.messages import first_line
from omni_protocol.requests.watch import Snapshot, Subscribe

GROUP = commands.READ

_BACKLOG = 10


def run(
    which: Which,
    *,
    everything: Annotated[
        bool, Option("-a --all", "Follow every session, a line for each step.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Follow a session live, until Ctrl-C. With --json, print one event a line."""
    daemon = connect()
    snapshot = daemon.call(
        Subscribe(session=which.reference, all=everything, last=_BACKLOG)
    ).snapshot
    if as_json:
        _print_events(daemon, snapshot)
    elif snapshot:
        _print_session(daemon, snapshot)
    else:
        _print_steps(daemon)


def _print_events(daemon: Connection, snapshot: Snapshot | None) -> None:
    if snapshot:
        session = snapshot.transcript.session
        terminal.print_json(events.SessionChanged(session.id, session))
        if snapshot.text:
            terminal.print_json(events.Delta(session.id, "text", snapshot.text))
        for item in snapshot.inbox:
            terminal.print_json(events.InboxAdded(session.id, item))
    while event := daemon.next_event():
        terminal.print_json(event)


def _print_session(daemon: Connection, snapshot: Snapshot) -> None:
    shown = snapshot.transcript
    out.write("\n".join([transcript.heading(shown.session), *transcript.transcript_blocks(shown)]))
    out.write("".join(f"\n{item_block(out, item)}" for item in snapshot.inbox))
    count, is_streaming = shown.session.message_count, False
    event = events.Delta(shown.session.id, "text", snapshot.text) if snapshot.text else None
    for heard in _events(daemon, event):
        _ring(heard)
        match heard:
            case events.Delta(kind="text", text=text):
                if not is_streaming:
                    out.write(f"\n{transcript.role_title(count, 'assistant')}\n")
                is_streaming = True
                out.write(out.text(text))
            case events.MessageAdded(message=message) if (
                is_streaming and message.role == "assistant"
            ):
                out.write(f"\n{transcript.calls_of(message)}")
                is_streaming = False
            case events.MessageAdded(message=message):
                out.write(f"\n{transcript.message_block(message)}")
            case events.NoteAdded(note=note):
                out.write(f"\n{transcript.note_block(note)}")
            case events.HistoryChanged(summary=summary) if summary:
                out.line(f"\n※ The history changed: {summary}", "yellow")
            case events.InboxAdded(item=item):
                out.write(f"\n{item_block(out, item)}")
            case events.SessionChanged(state=state):
                count = state.message_count
            case events.SessionRemoved():
                return


def _events(daemon: Connection, first: events.Event | None = None) -> Iterator[events.Event]:
    if first:
        yield first
    while event := daemon.next_event():
        yield event


def _print_steps(daemon: Connection) -> None:
    for event in _events(daemon):
        _ring(event)
        match event:
            case events.MessageAdded(message=message) if message.text and message.role != "tool":
                step = out.text(f"[{message.role}] {first_line(message.text)}")
            case events.InboxAdded(item=item):
                step = out.text(f"Needs you: {item.summary} (`omni approve {item.id}`)", "yellow")
            case events.TurnEnded(outcome=outcome):
                step = out.text(*status_label(outcome.status))
            case _:
                continue
        out.write(f"{out.text(event.session, 'cyan')}  {step}\n")


def _ring(event: events.Event) -> None:
    if err.is_terminal and isinstance(event, events.TurnEnded | events.InboxAdded):
        err.write("\a")
