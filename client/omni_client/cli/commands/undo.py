from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json, Which, Yes
from omni_client.cli.parameters import Option
from omni_client.render.files import confirm_changes, show_new_notices
from omni_client.sdk.connection import connect
from omni_protocol.requests.undo import Undo

GROUP = commands.HISTORY


def run(
    which: Which,
    *,
    to: Annotated[int | None, Option("--to", "Go to this revision of `omni log`.", "REV")] = None,
    files: Annotated[bool, Option("--files", "Take back its changes to the files too.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Take back the last turn, edit or /clear. Nothing is lost.

    --files first shows what would change. It keeps the edits that you made since, or refuses.
    """
    daemon, request = connect(), Undo(session=which.reference, to=to, files=files)
    preview = None
    if files:
        planned = daemon.call(Undo(session=which.reference, to=to, files=files, dry_run=True))
        assert planned.files
        preview = planned.files
        confirm_changes(preview, yes)
        request.session, request.latest = planned.session.id, planned.latest
    stepped = daemon.call(request)
    if as_json:
        terminal.print_json(stepped)
    elif to is None:
        terminal.out.line(
            f"Undid {stepped.summary}. `omni redo {stepped.session.id}` brings it back."
        )
    else:
        terminal.out.line(f"Went {stepped.summary}.")
    show_new_notices(stepped.files, preview)
    terminal.notice(*stepped.notices)
