from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json, Which, Yes
from omni_client.cli.parameters import Option
from omni_client.render.files import confirm_changes, show_new_notices
from omni_client.sdk.connection import connect
from omni_protocol.requests.undo import Redo

GROUP = commands.HISTORY


def run(
    which: Which,
    *,
    no_files: Annotated[bool, Option("--no-files", "Leave the files as they are.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Take back the last undo. If the undo restored files, redo changes them back."""
    daemon = connect()
    planned = daemon.call(Redo(session=which.reference, files=not no_files, dry_run=True))
    if planned.files:
        # A script agreed to move these files when it undid them.
        confirm_changes(planned.files, yes or not terminal.err.is_terminal)
    stepped = daemon.call(
        Redo(session=planned.session.id, files=not no_files, latest=planned.latest)
    )
    if as_json:
        terminal.print_json(stepped)
    else:
        terminal.out.line(f"Redid {stepped.summary}.")
    show_new_notices(stepped.files, planned.files)
