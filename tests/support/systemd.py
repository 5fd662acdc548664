"""A real systemd user manager for one test, apart from any that the system runs."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.support.omni import PATIENCE, eventually

# A manager takes over every process in its cgroup, so it gets an empty one and sees no other.
# Its own /run says that the system was booted with systemd, which it insists on.
_ENTER = 'echo $$ >"$1/cgroup.procs" && exec unshare --mount --cgroup sh -c "$2"'
_START = """mount -t tmpfs run /run && mkdir -p /run/systemd/system &&
    mount -t tmpfs groups /sys/fs/cgroup && mount -t cgroup2 groups /sys/fs/cgroup &&
    exec /lib/systemd/systemd --user --unit=sockets.target"""

needs_systemd = pytest.mark.skipif(
    not shutil.which("systemctl"), reason="this system has no systemd"
)


@contextmanager
def _own_cgroup():
    mounts = [each.mountpoint for each in psutil.disk_partitions(True) if each.fstype == "cgroup2"]
    own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    parent = mounts and mounts[0] + own
    may_mount = subprocess.run(["unshare", "--mount", "--cgroup", "true"]).returncode == 0
    if not (may_mount and parent and os.access(parent, os.W_OK)):
        pytest.skip("a second systemd needs a cgroup and a mount namespace, which takes root")
    group = tempfile.mkdtemp(prefix="omni-test-", dir=parent)
    try:
        yield group
    finally:
        eventually(lambda: "populated 0" in Path(group, "cgroup.events").read_text())
        for folder, _, _ in os.walk(group, topdown=False):
            os.rmdir(folder)


@contextmanager
def user_manager(omni):
    """Yields `systemctl --user`. The manager has no PATH and no keys."""
    (runtime := omni.sealed.root / "run").mkdir(mode=0o700)
    own = {"HOME": omni.env["HOME"], "XDG_RUNTIME_DIR": str(runtime)}
    omni.env |= own

    def systemctl(*words):
        command = ["systemctl", "--user", *words]
        return subprocess.run(command, env=omni.env, capture_output=True, text=True).stdout.strip()

    with _own_cgroup() as group:
        manager = subprocess.Popen(["/bin/sh", "-c", _ENTER, "sh", group, _START], env=own)
        try:
            eventually(lambda: manager.poll() is not None or (runtime / "systemd/private").exists())
            assert manager.poll() is None
            yield systemctl
        finally:
            manager.terminate()
            manager.wait(PATIENCE)
