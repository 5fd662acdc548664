from typing import Annotated

from omni_client import commands, terminal
from omni_client.connection import connect
from omni_client.options import Json, Which
from omni_client.parameters import Option
from omni_protocol.requests.revisions import Undo

GROUP = commands.HISTORY


def run(
    which: Which,
    *,
    to: Annotated[int | None, Option("--to", "Go to this revision of `omni log`.", "REV")] = None,
    as_json: Json = False,
) -> None:
    """Take back the last turn, edit or /clear. Nothing is lost."""
    stepped = connect().call(Undo(which.reference, to))
    if as_json:
        terminal.print_json(stepped)
    elif to is None:
        terminal.out.line(
            f"Undid {stepped.summary}. `omni redo {stepped.session.id}` brings it back."
        )
    else:
        terminal.out.line(f"Went {stepped.summary}.")
