from omni_client import commands, terminal
from omni_client.connection import connect
from omni_client.options import Json
from omni_client.render.inbox import item_block
from omni_protocol.requests.inbox import ListInbox

GROUP = commands.TALK


def run(*, as_json: Json = False) -> None:
    """List the permission requests, questions and reruns that wait for you."""
    items = connect().call(ListInbox())
    if as_json:
        terminal.print_json(items)
    elif items:
        terminal.page("\n".join(item_block(terminal.out, item) for item in items))
        terminal.err.line("Answer with `omni approve ID` or `omni deny ID`.", "dim")
    else:
        terminal.err.line("Nothing waits for you.", "dim")
