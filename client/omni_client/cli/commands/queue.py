from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json, Trust, Which
from omni_client.cli.parameters import Option
from omni_client.render.table import Cell, table
from omni_client.sdk.connection import Connection, connect
from omni_protocol.errors import OmniError
from omni_protocol.messages import first_line
from omni_protocol.requests.ls import GetSession
from omni_protocol.requests.queue import ChangeQueue, GetQueue
from omni_protocol.views import Queued

GROUP = commands.TALK


def run(
    which: Which,
    *,
    edit: Annotated[
        bool, Option("--edit", "Open each in the editor; emptying one drops it.")
    ] = False,
    drop: Annotated[
        int | None, Option("--drop", "Remove the message with this number.", "N")
    ] = None,
    clear: Annotated[bool, Option("--clear", "Remove them all.")] = False,
    release: Annotated[bool, Option("--release", "Send the messages that are on hold.")] = False,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """List or change the messages that wait for their turn."""
    daemon = connect(trust=trust)
    is_change = edit or clear or release or drop is not None
    session = daemon.call(GetSession(session=which.reference, strict=is_change)).id
    queue = daemon.call(GetQueue(session=session))
    if drop is not None and not 0 <= drop < len(queue):
        raise OmniError(
            "not_found", f"The queue has no message {drop}.", "`omni queue` lists them."
        )
    if clear or drop is not None:
        dropped = tuple(item.id for number, item in enumerate(queue) if clear or number == drop)
        queue = daemon.call(ChangeQueue(session=session, drop=dropped))
    if edit:
        queue = _edit(daemon, session, queue)
    if release:
        queue = daemon.call(ChangeQueue(session=session, release=True))
    if as_json:
        terminal.print_json(queue)
    elif queue:
        rows: list[list[Cell]] = [
            [
                str(number),
                (_state(item), "yellow"),
                first_line(item.text),
            ]
            for number, item in enumerate(queue)
        ]
        terminal.page(table(("N", "STATE", "TEXT"), rows))
    else:
        terminal.err.line("The queue is empty.", "dim")


def _state(item: Queued) -> str:
    return "held" if item.held else "steer" if item.steer else ""


def _edit(daemon: Connection, session: str, queue: list[Queued]) -> list[Queued]:
    from omni_client.interact import editor

    with editor.keeping_on_failure() as written:
        texts = {}
        for number, item in enumerate(queue):
            if (text := editor.edit_text(item.text)) != item.text:
                texts[item.id] = written[f"queued-{number}.md"] = text
        kept = {key: text for key, text in texts.items() if text.strip()}
        return daemon.call(
            ChangeQueue(session=session, texts=kept, drop=tuple(texts.keys() - kept.keys()))
        )
