from typing import Annotated

from msgspec.structs import replace

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.event_loop import StopRequests
from omni_client.cli.follow import conclude, follow_accepted
from omni_client.cli.options import (
    Count,
    Json,
    NoWait,
    SessionOption,
    SettingsOptions,
    Timeout,
    Trust,
    Worktree,
)
from omni_client.cli.parameters import Argument, Option
from omni_client.cli.race_options import Check
from omni_client.render.words import replay_price
from omni_client.sdk.connection import Connection, connect
from omni_protocol.errors import OmniError
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.rerun import CheckRerun, PrepareRerun, Rerun

GROUP = commands.HISTORY


def run(
    words: Annotated[
        list[str] | None,
        Argument(
            "SESSION[@REV] MSG [TEXT]",
            "MSG is an index from `show`, -1, last-user or an id.",
            "session",
        ),
    ] = None,
    *,
    session_option: SessionOption = None,
    no_edit: Annotated[bool, Option("--no-edit", "Send the message again as it was.")] = False,
    replay: Annotated[
        bool, Option("--replay", "Then send the later prompts again, one turn each.")
    ] = False,
    worktree: Worktree = False,
    files: Annotated[bool, Option("--files", "Take the files back too, in place.")] = False,
    current_files: Annotated[
        bool, Option("--current-files", "Start worktrees from the files as they are now.")
    ] = False,
    count: Count = 1,
    check: Check = None,
    yes: Annotated[
        bool, Option("-y --yes", "Do not ask, even to share a directory with a running source.")
    ] = False,
    no_wait: NoWait = False,
    timeout: Timeout = None,
    settings: SettingsOptions,
    trust: Trust = False,
    as_json: Json = False,
) -> int:
    """Fork at a message and go on from there. The source is not changed.

    At one of your messages, TEXT takes its place. At a reply, TEXT follows it.
    Without TEXT the editor opens; leaving it empty or unchanged cancels.
    By default the fork works in the source's directory, with the files as they
    are now. With --worktree or --files, and in each of several attempts, it
    gets the files as they were at that message.
    Agents: rerun only when your user asks. It waits for their approval (exit status 3).

    Examples:
      omni rerun . last-user
      omni rerun . 4 "use a queue instead" -e codex
      omni rerun . 4 --files
      omni rerun . 4 "keep the API" -e claude -e codex -e gemini
      omni rerun . 4 --no-edit -n 3 --check "make test"
      omni rerun . 0 --no-edit --replay --worktree -e codex
    """
    given = [*([session_option] if session_option else []), *(words or ())]
    if len(given) not in (2, 3):
        hint = 'For example: `omni rerun . last-user`, or `omni rerun . 4 "TEXT"`.'
        raise OmniError("usage", "rerun takes SESSION, MSG and perhaps TEXT.", hint)
    session, anchor, text = (*given, None)[:3]
    assert anchor is not None
    if text is not None and no_edit:
        raise OmniError("usage", "TEXT and --no-edit exclude each other.", "Give one of them.")
    daemon = connect(trust=trust)
    engines = settings.each()
    is_race = count != 1 or len(engines) > 1 or check is not None
    request = Rerun(
        session=session, message=anchor, settings=engines[0], follow=not no_wait, timeout=timeout
    )
    request.worktree, request.current_files = worktree, current_files
    request.files, request.share, request.replay = files, yes, replay

    def rerun(message: str, text: str | None) -> int:
        request.message, request.text = message, text
        if replay:
            _say_the_price(daemon, request, count * len(engines))
        if is_race:
            from omni_client.cli.race import attempts_for, race
            from omni_protocol.requests.race import Race

            several = Race(attempts=attempts_for(engines, count), rerun=request, check=check)
            return race(daemon, several, wait=not no_wait, as_json=as_json, timeout=timeout)
        asks = files or (terminal.err.is_terminal and not worktree and not yes)
        said = _ask_about_files(daemon, request, yes) if asks else []
        # Ctrl-C while a worktree is being prepared hangs up, and then nothing starts.
        stop = None if request.worktree else StopRequests(timeout)
        accepted = daemon.call(request)
        accepted.notices = [notice for notice in accepted.notices if notice not in said]
        outcome = follow_accepted(
            daemon, accepted, stop or StopRequests(timeout), wait=not no_wait, as_json=as_json
        )
        return conclude(outcome, as_json)

    if text is not None or no_edit:
        return rerun(anchor, text)

    from omni_client.interact import editor

    shares_files = not (is_race or worktree or files)
    if not is_race and not shares_files:
        daemon.call(CheckRerun(rerun=request))  # Before anything is typed in vain.
    shown = daemon.call(
        PrepareRerun(
            session=session, message=anchor, settings=engines[0], start_engine=shares_files
        )
    )
    text = editor.edit_text(shown.text)
    if not text.strip() or text == shown.text:
        how = "`--no-edit` sends it as it was." if text.strip() else "The message is empty."
        terminal.notice(f"Cancelled. {how}")
        return 0
    with editor.keeping_on_failure() as written:
        written["MESSAGE.md"] = text
        # By id, because indexes may have shifted while the editor was open.
        return rerun(shown.id, text)


def _say_the_price(daemon: Connection, request: Rerun, attempts: int) -> None:
    plain = replace(request, worktree=False, current_files=False, files=False)
    turns = daemon.call(CheckRerun(rerun=plain)).turns
    terminal.notice(replay_price(turns, max(attempts, 1)))


def _ask_about_files(daemon: Connection, request: Rerun, yes: bool) -> list[str]:
    """Returns the notices shown. With no terminal, the daemon's refusal names the choices."""
    check = daemon.call(CheckRerun(rerun=request))
    if check.collides and not yes and (keys := terminal.keyboard()):
        share = "" if request.files else ", [y]es share it"
        question = f"{check.source} is still running here. [s]top it, use a [w]orktree{share}? "
        terminal.err.write(terminal.err.text(question))
        match keys.readline().strip().lower():
            case "s" | "stop":
                daemon.call(Interrupt(session=check.source))
            case "w" | "worktree":
                request.worktree, request.files = True, False
            case "y" | "yes" if share:
                request.share = True
            case _:
                raise OmniError("conflict", "Cancelled. Nothing was changed.")
        check = daemon.call(CheckRerun(rerun=request))
    if request.files and check.collides:
        hint = f"Stop it with `omni interrupt {check.source}`, or use --worktree."
        raise OmniError("conflict", f"Session {check.source} is still running here.", hint)
    if check.files:
        from omni_client.render.files import confirm_changes

        confirm_changes(check.files, yes)
    return check.files.notices if check.files else []
