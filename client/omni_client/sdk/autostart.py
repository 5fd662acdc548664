"""Finds the daemon, and starts it."""

import fcntl
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar

import msgspec

from omni_client import terminal
from omni_client.sdk import systemd
from omni_protocol import paths
from omni_protocol.errors import OmniError, Problem

T = TypeVar("T")

# -E and -P, because the caller stands in someone else's project.
DAEMON_COMMAND = [sys.executable, "-E", "-P", "-m", "omni_daemon"]
# The daemon needs no keys: each turn brings its sender's environment.
_INHERITED = ("HOME", "PATH", "TMPDIR", "LANG", "LC_", "TZ", "XDG_")
_PATIENCE_SECONDS = 30


def daemon_env() -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if name.startswith(_INHERITED)}
    if os.environ.get("OMNI_HOME"):
        env["OMNI_HOME"] = paths.data_folder()
    return env


def lock_holder() -> int | None:
    """The pid of this store's daemon, from when it starts until it has exited."""
    with suppress(FileNotFoundError, ValueError), open(paths.lock_file(), "rb") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return int(lock.read())
    return None


def wait_for_exit(pid: int) -> None:
    for _ in _patiently(f"The daemon (pid {pid}) does not stop."):
        if lock_holder() != pid:
            return


def reach_daemon(dial: Callable[[], T | None]) -> T | None:
    """Returns None if no daemon runs. One whose socket was deleted is asked for a new one."""
    for _ in _patiently("The daemon does not answer."):
        if daemon := dial():
            return daemon
        if forwarded := os.environ.get("OMNI_SOCKET"):
            hint = "Check the forwarding, or unset OMNI_SOCKET to use a daemon on this machine."
            raise OmniError("daemon", f"Nothing listens at {forwarded}.", hint)
        if (pid := lock_holder()) is None:
            break
        if not os.path.exists(paths.socket_file()):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGUSR1)
    return None


def start_daemon(dial: Callable[[], T | None]) -> T:
    """Many clients may race. One daemon gets the lock, and the rest leave quietly."""
    has_units, attempts = systemd.are_installed(), _patiently("The daemon does not stay up.")
    if has_units and systemd.start_a_removed_program():
        systemd.install(DAEMON_COMMAND)
        terminal.notice("systemd's units named a removed installation, and now name this one.")
    elif has_units and systemd.start_another(DAEMON_COMMAND):
        terminal.notice("systemd starts another installation. `omni daemon install` puts it right.")
    while not (daemon := reach_daemon(dial)):
        next(attempts)
        if has_units:
            systemd.systemctl("start", systemd.SERVICE)
        else:
            _spawn()
    return daemon


def _patiently(complaint: str) -> Iterator[None]:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        yield
        time.sleep(0.01)
    raise OmniError("daemon", complaint, f"See {paths.log_file()}.")


def _spawn() -> None:
    process = subprocess.Popen(
        [*DAEMON_COMMAND, "--detached"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env=daemon_env(),
        start_new_session=True,
    )
    assert process.stdout
    with process.stdout:
        complaint = process.stdout.read()
    if complaint:
        raise OmniError.of(msgspec.json.decode(complaint, type=Problem))
    if process.poll():
        raise OmniError("daemon", "The daemon cannot start.", "`omni daemon run` shows why.")
