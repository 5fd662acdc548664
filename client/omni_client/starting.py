"""Starting the daemon."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import TypeVar

import msgspec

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


def start_daemon(dial: Callable[[], T | None]) -> T:
    """Many clients may race. One daemon gets the lock, and the rest leave quietly."""
    if forwarded := os.environ.get("OMNI_SOCKET"):
        hint = "Check the forwarding, or unset OMNI_SOCKET to use a daemon on this machine."
        raise OmniError("daemon", f"Nothing listens at {forwarded}.", hint)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        _spawn()
        # The lock's holder may be starting, or stopping, in which case we must try again.
        for _ in range(50):
            if daemon := dial():
                return daemon
            time.sleep(0.01)
    raise OmniError("daemon", "The daemon does not answer.", f"See {paths.log_file()}.")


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
