from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json, Trust
from omni_client.cli.parameters import Argument, Option
from omni_client.interact.answering import chosen
from omni_client.sdk.connection import connect
from omni_protocol.requests.inbox import Decide, ListInbox
from omni_protocol.settings import Answer

GROUP = commands.TALK


def run(
    item_id: Annotated[str, Argument("ID", "From `omni inbox`.")],
    *,
    for_session: Annotated[
        bool, Option("--for-session", "Do not ask this again in the session.")
    ] = False,
    answer: Annotated[
        list[str] | None,
        Option("--answer", "Text or an option's number, for each question.", "TEXT"),
    ] = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Allow what waits in the inbox, or answer its questions.

    A rerun starts now, in your environment, and its session's id is printed.
    """
    daemon, replies = connect(trust=trust), answer or []
    for item in daemon.call(ListInbox()) if replies else ():
        if item.id == item_id and len(item.questions) == len(replies):
            replies = list(map(chosen, item.questions, replies))
    decided = daemon.call(
        Decide(id=item_id, answer=Answer(True, for_session, replies=tuple(replies)))
    )
    terminal.notice(*decided.notices)
    if as_json:
        terminal.print_json(decided)
    else:
        terminal.err.line(f"Approved: {decided.item.summary}", "dim")
        terminal.out.line(decided.session or "")
