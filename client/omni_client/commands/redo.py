from omni_client import commands, terminal
from omni_client.connection import connect
from omni_client.options import Json, Which
from omni_protocol.requests.revisions import Redo

GROUP = commands.HISTORY


def run(which: Which, *, as_json: Json = False) -> None:
    """Take back the last undo."""
    stepped = connect().call(Redo(which.reference))
    if as_json:
        terminal.print_json(stepped)
    else:
        terminal.out.line(f"Redid {stepped.summary}.")
