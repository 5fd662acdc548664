from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json, Which, Yes
from omni_client.cli.parameters import Option
from omni_client.render.files import confirm_changes, show_new_notices
from omni_client.sdk.connection import connect
from omni_protocol.errors import OmniError
from omni_protocol.requests.rewind import PreviewRewind, Rewind, What
from omni_protocol.requests.undo import Undo

GROUP = commands.HISTORY


def run(
    which: Which,
    *,
    to: Annotated[int | None, Option("--to", "Go to this revision of `omni log`.", "REV")] = None,
    to_message: Annotated[
        str | None,
        Option("--to-message", "Go to before this prompt, or to after this reply.", "MSG"),
    ] = None,
    files: Annotated[bool, Option("--files", "Take back its changes to the files too.")] = False,
    only_files: Annotated[
        bool, Option("--only-files", "Take back the files, and keep the conversation.")
    ] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Take back the last turn, edit or /clear. Nothing is lost.

    --files first shows what would change. It keeps the edits that you made since, or refuses.

    Examples:
      omni undo --files
      omni undo --to-message 4 --files
      omni undo --only-files
    """
    if to is not None and (to_message is not None or only_files):
        other = "--only-files" if to_message is None else "--to-message"
        hint = "--to takes a revision from `omni log`, and --to-message an index from `omni show`."
        raise OmniError("usage", f"--to and {other} exclude each other.", hint)
    if files and only_files:
        raise OmniError("usage", "--files and --only-files exclude each other.", "Give only one.")
    if to_message is None and not only_files:
        _step(Undo(session=which.reference, to=to, files=files), yes, as_json)
    else:
        what: What = "files" if only_files else "both" if files else "conversation"
        message = "last-user" if to_message is None else to_message
        _rewind(Rewind(session=which.reference, message=message, what=what), yes, as_json)


def _step(request: Undo, yes: bool, as_json: bool) -> None:
    daemon, preview = connect(), None
    if request.files:
        planned = daemon.call(
            Undo(session=request.session, to=request.to, files=True, dry_run=True)
        )
        assert planned.files
        preview = planned.files
        confirm_changes(preview, yes)
        request.session, request.latest = planned.session.id, planned.latest
    stepped = daemon.call(request)
    if as_json:
        terminal.print_json(stepped)
    elif request.to is None:
        terminal.out.line(
            f"Undid {stepped.summary}. `omni redo {stepped.session.id}` brings it back."
        )
    else:
        terminal.out.line(f"Went {stepped.summary}.")
    show_new_notices(stepped.files, preview)
    terminal.notice(*stepped.notices)


def _rewind(request: Rewind, yes: bool, as_json: bool) -> None:
    daemon, preview = connect(), None
    if request.what != "conversation":
        planned = daemon.call(PreviewRewind(session=request.session, message=request.message))
        preview = planned.files
        confirm_changes(preview, yes)
        request.session, request.message = planned.session, planned.message
        request.latest = planned.latest
    done = daemon.call(request)
    if as_json:
        terminal.print_json(done)
    else:
        undo = f"omni undo {done.session.id}{' --files' if preview else ''}"
        terminal.out.line(f"Took the {done.summary}. `{undo}` reverses that.")
    show_new_notices(done.files, preview)
