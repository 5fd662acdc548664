import fcntl
import os
import signal
import subprocess
from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Trust, Which
from omni_client.cli.parameters import PASS_ON, Option
from omni_client.render.words import command_in, counted
from omni_client.sdk.connection import connect
from omni_protocol.errors import OmniError
from omni_protocol.requests.open import Lend, Lent, TakeBack

GROUP = commands.EXCHANGE


def run(
    which: Which,
    *,
    keep: Annotated[
        bool, Option("--keep", "Leave the session with the engine, for its own resume.")
    ] = False,
    arguments: Annotated[
        list[str] | None,
        Option(PASS_ON, "Give the engine this argument, as is done with all after --.", "ARG"),
    ] = None,
    take_back: Annotated[
        bool, Option("--take-back", "Only take the session back from an interface that is gone.")
    ] = False,
    trust: Trust = False,
) -> int:
    """Go on in the engine's own interface, and take the new turns back when it exits.

    Meanwhile, messages sent to the session wait in its queue.

    Examples:
      omni open parser --keep
      omni open -- --add-dir ../docs
    """
    if take_back:
        _take_back(TakeBack(session=which.reference))
        return 0
    if os.environ.get("OMNI_SOCKET"):
        message = "With OMNI_SOCKET set, the engine's files may be on another machine."
        raise OmniError("unsupported", message, "Run `omni open` where the daemon runs.")
    daemon = connect(trust=trust)
    lent = daemon.call(Lend(session=which.reference, keep=keep, arguments=tuple(arguments or ())))
    terminal.notice(*lent.notices)
    with open(lent.lock, "rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        daemon.close()
        try:
            status = _run_interface(lent, lock.fileno())
        finally:
            _take_back(TakeBack(session=lent.session, file=lent.file), lent if keep else None)
    if status:
        terminal.notice(f"{os.path.basename(lent.command[0])} exited with status {status}.")
    return int(status != 0)


def _run_interface(lent: Lent, lock: int) -> int:
    """The engine inherits the lock, so the daemon leaves its file alone even if omni dies."""
    for number in (signal.SIGINT, signal.SIGQUIT):  # These keys are the interface's.
        signal.signal(number, lambda *_: None)
    try:
        env = os.environ | {"PWD": lent.cwd}
        return subprocess.run(lent.command, cwd=lent.cwd, env=env, pass_fds=[lock]).returncode
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _take_back(request: TakeBack, kept: Lent | None = None) -> None:
    returned = connect().call(request)
    terminal.notice(*returned.notices)
    added, session = counted(returned.added, "new message"), returned.session
    undo = f" Undo with `omni undo {session}`." if returned.added else ""
    terminal.err.line(f"Took {added} back into {session}.{undo}")
    if kept:
        terminal.err.line(f"`{command_in(kept.cwd, kept.resume)}` resumes it.", "dim")
        return
    # The engine has just printed a command to resume a copy that is now gone.
    terminal.err.line(
        f"`omni open {session}` resumes it. "
        "If you began another conversation there, as with /clear, use `omni import --last`.",
        "dim",
    )
