from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json
from omni_client.cli.parameters import Argument, Option
from omni_client.sdk.connection import connect
from omni_protocol.requests.inbox import Decide
from omni_protocol.settings import Answer

GROUP = commands.TALK


def run(
    item_id: Annotated[str, Argument("ID", "From `omni inbox`.")],
    *,
    reason: Annotated[str | None, Option("--reason", "What to tell the model.", "TEXT")] = None,
    as_json: Json = False,
) -> None:
    """Refuse what waits in the inbox. A turn goes on without it."""
    decided = connect().call(Decide(id=item_id, answer=Answer(allow=False, reason=reason)))
    if as_json:
        terminal.print_json(decided)
    else:
        terminal.err.line(f"Denied: {decided.item.summary}", "dim")
