from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json, Which
from omni_client.cli.parameters import Option
from omni_client.sdk.connection import connect
from omni_protocol.errors import OmniError
from omni_protocol.requests.draft import ChangeDraftAttachments, GetDraft, SetDraft
from omni_protocol.requests.ls import GetSession
from omni_protocol.requests.send import Send

GROUP = commands.TALK


def run(
    which: Which,
    *,
    new_text: Annotated[str | None, Option("--set", "Replace it.", "TEXT")] = None,
    edit: Annotated[bool, Option("--edit", "Open it in the editor.")] = False,
    send: Annotated[bool, Option("--send", "Send it, after any --set or --edit.")] = False,
    clear: Annotated[bool, Option("--clear", "Empty it.")] = False,
    as_json: Json = False,
) -> int:
    """Print or change a session's unsent text, which every terminal shares."""
    if clear and (edit or send or new_text is not None):
        raise OmniError("usage", "--clear excludes the other options.", "Give it alone.")
    daemon = connect()
    is_change = clear or edit or new_text is not None
    session = daemon.call(GetSession(session=which.reference, strict=is_change or send)).id
    text = "" if clear else daemon.call(GetDraft(session=session)) if new_text is None else new_text
    if is_change:
        from omni_client.interact import editor

        with editor.keeping_on_failure() as written:
            if edit:
                text = written["MESSAGE.md"] = editor.edit_text(text)
            daemon.call(SetDraft(session=session, text=text))
    if clear:
        daemon.call(ChangeDraftAttachments(session=session, keep=0))
    if send:
        from omni_client.cli.follow import conclude, follow

        request = Send(text=text, session=session, follow=True, is_draft=True)
        return conclude(follow(daemon, request, wait=True, as_json=as_json, timeout=None), as_json)
    if as_json:
        terminal.print_json({"session": session, "text": text})
    elif text and not is_change:
        terminal.out.line(text)
    return 0
