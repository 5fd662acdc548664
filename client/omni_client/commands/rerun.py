from typing import Annotated

from omni_client import commands, terminal
from omni_client.connection import connect
from omni_client.following import conclude, follow
from omni_client.options import Json, NoWait, SessionOption, SettingsOptions, Timeout
from omni_client.parameters import Argument, Option
from omni_protocol.errors import OmniError
from omni_protocol.requests.rerun import PrepareRerun, Rerun

GROUP = commands.HISTORY


def run(
    words: Annotated[
        list[str] | None,
        Argument(
            "SESSION MSG [TEXT]", "MSG is an index from `show`, -1, last-user or an id.", "session"
        ),
    ] = None,
    *,
    session_option: SessionOption = None,
    no_edit: Annotated[bool, Option("--no-edit", "Send the message again as it was.")] = False,
    no_wait: NoWait = False,
    timeout: Timeout = None,
    settings: SettingsOptions,
    as_json: Json = False,
) -> int:
    """Fork at a message and go on from there. The source is not changed.

    At one of your messages, TEXT takes its place. At a reply, TEXT follows it.
    Without TEXT the editor opens; leaving it empty or unchanged cancels.
    Agents: rerun only when your user asks. It waits for their approval (exit status 3).

    Examples:
      omni rerun . last-user
      omni rerun . 4 "use a queue instead" -e codex
    """
    given = [*([session_option] if session_option else []), *(words or ())]
    if len(given) not in (2, 3):
        hint = 'For example: `omni rerun . last-user`, or `omni rerun . 4 "TEXT"`.'
        raise OmniError("usage", "rerun takes SESSION, MSG and perhaps TEXT.", hint)
    session, anchor, text = (*given, None)[:3]
    assert anchor is not None
    if text is not None and no_edit:
        raise OmniError("usage", "TEXT and --no-edit exclude each other.", "Give one of them.")
    daemon = connect()

    def rerun(message: str, text: str | None) -> int:
        request = Rerun(session, message, text, settings=settings.one(), follow=not no_wait)
        return conclude(follow(daemon, request, not no_wait, as_json, timeout), as_json)

    if text is not None or no_edit:
        return rerun(anchor, text)

    from omni_client import editor

    shown = daemon.call(PrepareRerun(session, anchor, settings.one()))
    text = editor.edit_text(shown.text)
    if not text.strip() or text == shown.text:
        how = "`--no-edit` sends it as it was." if text.strip() else "The message is empty."
        terminal.notice(f"Cancelled. {how}")
        return 0
    with editor.keeping_on_failure() as written:
        written["MESSAGE.md"] = text
        # By id, because indexes may have shifted while the editor was open.
        return rerun(shown.id, text)
