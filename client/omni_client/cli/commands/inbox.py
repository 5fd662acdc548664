from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json
from omni_client.cli.parameters import Argument
from omni_client.render.inbox import item_block
from omni_client.sdk.connection import connect
from omni_protocol.requests.inbox import Approval, GetApproval, ListInbox

GROUP = commands.TALK


def run(
    item_id: Annotated[
        str | None, Argument("[ID]", "Show only this one, or what became of it.")
    ] = None,
    *,
    as_json: Json = False,
) -> None:
    """List the permission requests, questions and reruns that wait for you."""
    daemon = connect()
    items = [item for item in daemon.call(ListInbox()) if item_id in (None, item.id)]
    if item_id is not None:
        pending = (
            Approval(id=item.id, status="pending", session=None, reason=None, item=item)
            for item in items
        )
        _print_one(next(pending, None) or daemon.call(GetApproval(id=item_id)), as_json)
    elif as_json:
        terminal.print_json(items)
    elif items:
        terminal.page("\n".join(item_block(terminal.out, item) for item in items))
        terminal.err.line("Answer with `omni approve ID` or `omni deny ID`.", "dim")
    else:
        terminal.err.line("Nothing waits for you.", "dim")


def _print_one(approval: Approval, as_json: bool) -> None:
    if as_json:
        terminal.print_json(approval)
    elif approval.item:
        terminal.page(item_block(terminal.out, approval.item))
    else:
        because = approval.session or approval.reason
        terminal.out.line(approval.status + (f": {because}" if because else ""))
