import os
from typing import Annotated, Literal

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json
from omni_client.cli.parameters import Argument
from omni_client.sdk import autostart, systemd
from omni_client.sdk.connection import Connection, connect, dial, greet_unless_stopping
from omni_protocol.errors import OmniError
from omni_protocol.requests.daemon import GetStatus, Stop

GROUP = commands.SET_UP


def run(
    action: Annotated[
        Literal["run", "start", "stop", "status", "install", "uninstall"],
        Argument("run|start|stop|status|install|uninstall", "run stays in the foreground."),
    ],
    *,
    as_json: Json = False,
) -> None:
    """Control the daemon. Any other command starts it when needed.

    Stopping it interrupts the running turns, which keep what they have so far.
    install hands it to systemd, as a user socket and service; uninstall takes it back.
    """
    if action in ("run", "install", "uninstall") and os.environ.get("OMNI_SOCKET"):
        hint = "Run it on the daemon's machine, or unset OMNI_SOCKET."
        raise OmniError("usage", f"`omni daemon {action}` does not work through OMNI_SOCKET.", hint)
    match action:
        case "run":
            _run_here()
        case "start":
            _print_status(connect(), as_json)
        case "stop" if not _stop(if_idle=False):
            terminal.notice("The daemon was not running.")
        case "status":
            if (daemon := _running()) is None:
                hint = "Any other command starts it."
                raise OmniError("daemon", "The daemon is not running.", hint)
            _print_status(daemon, as_json)
        case "install":
            _install(as_json)
        case "uninstall":
            _uninstall()


def _run_here() -> None:
    if systemd.are_installed() and os.environ.get("LISTEN_PID") != str(os.getpid()):
        hint = "`journalctl --user -fu omni` follows it. `omni daemon uninstall` takes it back."
        raise OmniError("conflict", "systemd runs this store's daemon.", hint)
    os.execv(autostart.DAEMON_COMMAND[0], autostart.DAEMON_COMMAND)


def _running() -> Connection | None:
    """Checks the lock first, because connecting to systemd's socket would start a daemon."""
    if (
        not os.environ.get("OMNI_SOCKET")
        and systemd.are_installed()
        and not autostart.lock_holder()
    ):
        return None
    daemon = autostart.reach_daemon(dial)
    return daemon if daemon and greet_unless_stopping(daemon) else None


def _stop(if_idle: bool) -> bool:
    """Waits until the store is unlocked. Returns False if no daemon was running."""
    if (daemon := _running()) is None:
        return False
    pid = autostart.lock_holder()
    if not daemon.call(Stop(if_idle=if_idle)):
        hint = "Wait for them, or interrupt them with `omni daemon stop`."
        raise OmniError("conflict", "The daemon must restart, and turns are running.", hint)
    daemon.wait_until_gone()
    if pid and not os.environ.get("OMNI_SOCKET"):
        autostart.wait_for_exit(pid)
    return True


def _install(as_json: bool) -> None:
    systemd.check(autostart.DAEMON_COMMAND)
    _stop(if_idle=True)
    systemd.install(autostart.DAEMON_COMMAND)
    terminal.err.line(
        f"Installed {systemd.SOCKET} and {systemd.SERVICE} in {systemd.folder()}.", "dim"
    )
    _print_status(connect(), as_json)


def _uninstall() -> None:
    if not os.path.exists(os.path.join(systemd.folder(), systemd.SOCKET)):
        terminal.notice("No units were installed.")
        return
    if systemd.are_installed():
        _stop(if_idle=True)
    systemd.uninstall()
    terminal.err.line("Removed the units. Any command starts the daemon again.", "dim")


def _print_status(daemon: Connection, as_json: bool) -> None:
    state = daemon.call(GetStatus())
    if as_json:
        terminal.print_json(state)
    else:
        for field in state.__struct_fields__:
            if isinstance(value := getattr(state, field), str | int):
                terminal.out.line(f"{field:<11}{value}")
    if state.http_problem:
        terminal.report(state.http_problem)
