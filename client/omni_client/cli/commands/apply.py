from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json, Which, Yes
from omni_client.cli.parameters import Option
from omni_client.render.files import confirm_changes, list_losses, preview, show_new_notices
from omni_client.render.words import counted
from omni_client.sdk.connection import Connection, connect
from omni_protocol.errors import OmniError
from omni_protocol.requests.apply import Apply
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.rm import CheckRemoval, Remove

GROUP = commands.HISTORY


def run(
    which: Which,
    *,
    replace: Annotated[
        bool, Option("--replace", "First reverse the file changes of the turns that you reran.")
    ] = False,
    remove_others: Annotated[
        bool, Option("--remove-others", "Delete the other attempts, and save their changed files.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", "Only show which files would change.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Bring an attempt's changes from its worktree into the original checkout.

    Your own uncommitted work is kept, and on a conflict nothing changes.
    The session then goes on in the original checkout, as the current one.
    """
    daemon = connect()
    planned = daemon.call(Apply(session=which.reference, replace=replace, dry_run=True))
    terminal.notice(*planned.notices)
    if dry_run:
        preview(planned.files)
        if as_json:
            terminal.print_json(planned)
        return
    confirm_changes(planned.files, yes)
    applied = daemon.call(Apply(session=planned.session.id, replace=replace))
    if as_json:
        terminal.print_json(applied)
    else:
        session, size = applied.session, counted(len(applied.files.changes), "file")
        terminal.out.line(f"Applied {session.id} ({size}). It is now current, in {session.cwd}.")
    show_new_notices(applied.files, planned.files)
    terminal.notice(*applied.notices)
    if applied.others:
        _offer_removal(daemon, applied.others, remove_others, may_ask=not yes)


def _offer_removal(daemon: Connection, others: list[str], agreed: bool, may_ask: bool) -> None:
    """--yes agrees to the merge only: the other attempts' conversations exist nowhere else."""
    ids = " ".join(others)
    try:
        if may_ask:
            terminal.confirm(f"Delete the other attempts ({ids})?", agreed)
            agreed = True
    except OmniError:
        pass
    if not agreed:
        terminal.notice(f"The other attempts are kept. `omni rm --force {ids}` removes them.")
        return
    for other in others:
        daemon.call(Interrupt(session=other))
        list_losses(other, daemon.call(CheckRemoval(session=other, worktree="set aside")))
        kept = daemon.call(Remove(session=other, worktree="set aside"))
        terminal.err.line(f"Removed {other}.", "dim")
        terminal.notice(*(f"Its work is kept in {folder}" for folder in kept))
