import sys
from collections.abc import Mapping

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json, Yes
from omni_client.interact import inputs
from omni_client.sdk.connection import Connection, connect
from omni_client.terminal import Screen, err, out, visible
from omni_protocol.decoding import decode_text
from omni_protocol.requests.ls import GetSession
from omni_protocol.requests.redact import Redact, Redacted
from omni_protocol.views import listed

GROUP = commands.SESSIONS

_MOST_SHOWN = 20


def run(*, yes: Yes = False, as_json: Json = False) -> None:
    """Erase a secret from all that omni has stored. This cannot be undone.

    It reads the secret from a hidden prompt or from standard input, never from an argument, which
    your shell would keep. It shows what it found and asks first.
    """
    secret = _ask_hidden() if sys.stdin and sys.stdin.isatty() else inputs.piped_text()
    daemon = connect()
    found = daemon.call(Redact(secret=secret))
    _show(found)
    if found.sessions or found.elsewhere or found.stopped:
        terminal.confirm("Erase it for good?", yes)
    # Even if nothing holds it now, the write-ahead log or a later import may.
    done = daemon.call(Redact(secret=secret, erase=True))
    if as_json:
        terminal.print_json(done)
    else:
        _report(done, out, daemon)


def _ask_hidden() -> str:
    """Takes all the lines of a paste, so that none is left for the shell to run."""
    import os
    import select
    import termios

    keys = sys.stdin.fileno()
    before, hidden = termios.tcgetattr(keys), termios.tcgetattr(keys)
    hidden[3] &= ~termios.ECHO
    termios.tcsetattr(keys, termios.TCSAFLUSH, hidden)
    try:
        err.write("Secret to erase (not shown): ")
        data = os.read(keys, 1 << 16)
        hidden[3] &= ~termios.ICANON  # The last line of a paste may have no end.
        termios.tcsetattr(keys, termios.TCSANOW, hidden)
        while select.select([keys], [], [], 0.1)[0] and (more := os.read(keys, 1 << 16)):
            data += more
    finally:
        termios.tcsetattr(keys, termios.TCSAFLUSH, before)
        err.write("\n")
    return decode_text(data, "The secret")


def _counts(places: Mapping[str, int]) -> str:
    return ", ".join(f"{name} ({count:,})" if count > 1 else name for name, count in places.items())


def _show(found: Redacted) -> None:
    for holder in found.sessions[:_MOST_SHOWN]:
        title = err.text(visible(holder.title or "untitled"), "bold")
        err.write(f"{err.text(holder.session, 'cyan')}  {title}\n")
        err.line(f"  in: {_counts(holder.places)}")
        if holder.example:
            err.line(f"  {visible(holder.example)}", "dim")
    if (more := len(found.sessions) - _MOST_SHOWN) > 0:
        err.line(f"And in {more:,} more sessions.")
    if found.elsewhere:
        err.line(f"Outside sessions: {_counts(found.elsewhere)}")
    if found.elsewhere.keys() & {"snapshot of files", "backup of the store"}:
        terminal.notice("A snapshot or a backup of the store that holds it is deleted whole.")
    if found.stopped:
        terminal.notice(f"This stops the work that is running in {listed(found.stopped)}.")


def _report(done: Redacted, screen: Screen, daemon: Connection) -> None:
    if done.sessions:
        screen.line(f"Erased from {listed([holder.session for holder in done.sessions])}.")
    elif done.elsewhere:
        screen.line("Erased.")
    else:
        screen.line("omni holds no copy of that text (case matters). Imports will leave it out.")
    for session_id in done.stopped:
        if daemon.call(GetSession(session=session_id)).status == "stopped":
            screen.line(f"Stopped {session_id}. `omni retry {session_id}` goes on.")
        else:
            screen.line(f"Stopped the background jobs of {session_id}.")
    if done.out_of_reach:
        screen.line("Out of omni's reach:", "bold")
    for line in done.out_of_reach:
        screen.line(f"  {line}")
