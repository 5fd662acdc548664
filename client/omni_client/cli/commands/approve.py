from typing import Annotated

from msgspec.structs import replace

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json, Trust
from omni_client.cli.parameters import Argument, Option
from omni_client.interact.answering import answering, edited_plan
from omni_client.sdk.connection import connect
from omni_protocol.errors import OmniError
from omni_protocol.requests.inbox import Decide, ListInbox
from omni_protocol.settings import Answer, Permissions, Question

GROUP = commands.TALK


def run(
    item_id: Annotated[str, Argument("ID", "From `omni inbox`.")],
    *,
    for_session: Annotated[
        bool, Option("--for-session", "Do not ask this again in the session.")
    ] = False,
    answer: Annotated[
        list[str] | None,
        Option("--answer", "For each question: text, a number, or several as in 1,3.", "TEXT"),
    ] = None,
    edit: Annotated[bool, Option("--edit", "Change a plan in the editor first.")] = False,
    permissions: Annotated[
        Permissions | None, Option("--permissions", "The mode to carry a plan out in.", "MODE")
    ] = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Allow what waits in the inbox, or answer its questions.

    A rerun starts now, in your environment, and its session's id is printed.

    Examples:
      omni approve p3f9a2c --answer 1,3
      omni approve p3f9a2c --edit --permissions edits
    """
    daemon, replies = connect(trust=trust), answer or []
    items = daemon.call(ListInbox()) if replies or edit else ()
    item = next((each for each in items if each.id == item_id), None)
    given = Answer(allow=True, replies=tuple(replies))
    if item and len(item.questions) == len(replies):
        given = answering(list(map(Question.chosen, item.questions, replies)))
    if item and edit:
        if item.kind != "plan":
            raise OmniError("usage", f"{item_id} is not a plan.", "Approve it without --edit.")
        given = replace(given, plan=edited_plan(item))
    given = replace(given, for_session=for_session, permissions=permissions)
    decided = daemon.call(Decide(id=item_id, answer=given))
    terminal.notice(*decided.notices)
    if as_json:
        terminal.print_json(decided)
    else:
        terminal.err.line(f"Approved: {decided.item.summary}", "dim")
        if for_session and decided.item.grant:
            terminal.err.line(f"Allowed for this session: {decided.item.grant}", "dim")
        terminal.out.line(decided.session or "")
