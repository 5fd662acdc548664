import os
from typing import Annotated, Literal

from omni_client import commands, terminal
from omni_client.connection import Daemon, connect, dial, greet
from omni_client.options import Json
from omni_client.parameters import Argument
from omni_protocol.errors import OmniError
from omni_protocol.requests.daemon import GetStatus, Stop

GROUP = commands.SET_UP


def run(
    action: Annotated[
        Literal["run", "start", "stop", "status"],
        Argument("run|start|stop|status", "run stays in the foreground."),
    ],
    *,
    as_json: Json = False,
) -> None:
    """Control the daemon. Any other command starts it when needed.

    Stopping it interrupts the running turns, which keep what they have so far.
    """
    if action == "run":
        from omni_client.starting import DAEMON_COMMAND

        os.execv(DAEMON_COMMAND[0], DAEMON_COMMAND)
    if action == "start":
        _print_status(connect(), as_json)
    elif daemon := dial():
        greet(daemon)
        if action == "status":
            _print_status(daemon, as_json)
        else:
            daemon.call(Stop())
            daemon.wait_until_gone()
    elif action == "status":
        raise OmniError("daemon", "The daemon is not running.", "Any other command starts it.")
    else:
        terminal.notice("The daemon was not running.")


def _print_status(daemon: Daemon, as_json: bool) -> None:
    state = daemon.call(GetStatus())
    if as_json:
        terminal.print_json(state)
        return
    for field in state.__struct_fields__:
        if (value := getattr(state, field)) is not None:
            terminal.out.line(f"{field:<11}{value}")
