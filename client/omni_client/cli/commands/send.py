import os
from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.follow import conclude, follow
from omni_client.cli.options import (
    Count,
    Json,
    NoWait,
    SessionOption,
    SettingsOptions,
    Timeout,
    Trust,
    Worktree,
    session_and_rest,
)
from omni_client.cli.parameters import Argument, Option
from omni_client.cli.race_options import Check
from omni_client.interact import inputs
from omni_client.sdk.connection import Connection, connect
from omni_protocol.errors import OmniError
from omni_protocol.requests.ls import IsSession
from omni_protocol.requests.send import RunShell, Send

GROUP = commands.TALK


def run(
    words: Annotated[
        list[str] | None,
        Argument("[SESSION] TEXT", "Piped input is the text, or is added to it.", "session"),
    ] = None,
    *,
    message: Annotated[str | None, Option("-m --message", "The text.", "TEXT")] = None,
    session_option: SessionOption = None,
    new: Annotated[bool, Option("--new", "Start a new session.")] = False,
    newest: Annotated[
        bool, Option("-c --continue", "Use the newest session in this directory.")
    ] = False,
    attach: Annotated[
        list[str] | None, Option("-a --attach", "An image, a PDF or a text file.", "FILE")
    ] = None,
    now: Annotated[bool, Option("--now", "Interrupt a running turn instead of queueing.")] = False,
    steer: Annotated[
        bool, Option("--steer", "Give it to a running turn at its next step.")
    ] = False,
    shell: Annotated[
        bool, Option("--shell", "Run TEXT in your shell, and add its output to the history.")
    ] = False,
    file: Annotated[
        str | None, Option("-F --file", "Continue a chat file instead.", "FILE")
    ] = None,
    worktree: Worktree = False,
    count: Count = 1,
    check: Check = None,
    no_wait: NoWait = False,
    timeout: Timeout = None,
    settings: SettingsOptions,
    trust: Trust = False,
    as_json: Json = False,
) -> int:
    """Send a message and stream the reply.

    With no current session it starts one, and a busy session queues the message.
    Ctrl-C interrupts the turn; closing the terminal does not.

    Examples:
      omni send "why does the build fail?"
      git diff | omni send --new -e codex "review this"
      omni send --steer "use the other parser"
      omni send --shell "npm test"
      omni send -a screenshot.png "fix the layout"
      omni send --new -e claude -e codex -n 2 "speed up the parser"
    """
    given = [*(words or ()), *([] if message is None else [message])]
    session, typed = session_and_rest(given, session_option, "message")
    attachments = tuple(map(inputs.attachment, attach or ()))
    piped = inputs.piped_text()
    daemon = connect(trust=trust)
    if typed and message is None and session is None and _is_session(daemon, typed):
        if not piped:
            hint = f'Use `omni send {typed} "TEXT"`, or `omni send -m {typed}` to send that word.'
            raise OmniError("usage", f"{typed} is a session, and there is no message for it.", hint)
        session, typed = typed, None
    text = "\n\n".join(filter(None, (typed, piped)))
    request = Send(
        text=text,
        session=session,
        attachments=attachments,
        literal=bool(piped),
        new=new,
        newest=newest,
        now=now,
        steer=steer,
        follow=not no_wait,
    )
    request.timeout = timeout
    is_race = worktree or count != 1 or len(settings.each()) > 1 or check is not None
    if (steer or shell) and (is_race or file is not None):
        message = "--steer and --shell act on one session, not on a race or a chat file."
        raise OmniError("usage", message, "Leave out the other options.")
    if shell:
        request.settings = settings.one()
        command = _as_command(request)
        return conclude(
            follow(daemon, command, wait=not no_wait, as_json=as_json, timeout=timeout), as_json
        )
    if is_race:
        from omni_client.cli.race import attempts_for, race
        from omni_protocol.requests.race import Race

        if file is not None:
            hint = "Import it first, or leave out --worktree, --check, -n and the second -e."
            raise OmniError("usage", "A chat file takes one attempt, in this directory.", hint)
        several = Race(attempts=attempts_for(settings.each(), count), send=request, check=check)
        return race(daemon, several, wait=not no_wait, as_json=as_json, timeout=timeout)
    if file is None:
        request.settings = settings.one()
        return conclude(
            follow(daemon, request, wait=not no_wait, as_json=as_json, timeout=timeout), as_json
        )

    from omni_protocol.requests.send_to_file import AwaitFile, SendToFile

    if session or newest:
        raise OmniError("usage", "A chat file and a session were both given.", "Give one of them.")
    to_file = SendToFile(
        file=os.path.abspath(file),
        text=text,
        attachments=attachments,
        settings=settings.one(),
        follow=not no_wait,
        timeout=timeout,
    )
    outcome = follow(daemon, to_file, wait=not no_wait, as_json=as_json, timeout=timeout)
    if outcome.status == "idle":
        backup = daemon.call(AwaitFile(session=outcome.session))
        terminal.err.line(
            f"Wrote {file}" + (f"; the old version is {backup}" if backup else ""), "dim"
        )
        if outcome.files:
            terminal.notice(
                f"Files changed. `omni undo {outcome.session} --files` takes them back."
            )
    return conclude(outcome, as_json)


def _as_command(send: Send) -> RunShell:
    if send.literal or send.attachments or send.now or send.steer:
        message = "--shell takes no piped input, no attachment, and neither --now nor --steer."
        raise OmniError("usage", message, "Give only the command, in quotes.")
    return RunShell(
        command=send.text,
        session=send.session,
        new=send.new,
        newest=send.newest,
        settings=send.settings,
        follow=send.follow,
        timeout=send.timeout,
    )


def _is_session(daemon: Connection, word: str) -> bool:
    return len(word) < 100 and daemon.call(IsSession(word=word))
