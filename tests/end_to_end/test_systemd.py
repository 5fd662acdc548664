import os
import shutil
import socket
import stat
import subprocess
from contextlib import contextmanager

import pytest

from omni_client.sdk import systemd
from tests.support.control import hang
from tests.support.engines import ROOT
from tests.support.omni import PATIENCE, PROGRAM, eventually
from tests.support.systemd import needs_systemd, user_manager

pytestmark = needs_systemd


def verify(omni, folder):
    env = {"XDG_RUNTIME_DIR": str(omni.sealed.root), **omni.env}
    command = [
        "systemd-analyze",
        "--user",
        "verify",
        folder / systemd.SOCKET,
        folder / systemd.SERVICE,
    ]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "omni." not in done.stderr, done.stderr


def unit_folder(omni):
    return omni.sealed.home / ".config/systemd/user"


@contextmanager
def activator(omni, notices):
    path = omni.home / "omni.sock"
    settings = [f"--setenv=OMNI_HOME={omni.home}", f"--setenv=NOTIFY_SOCKET={notices}"]
    command = ["systemd-socket-activate", "-l", path, *settings, PROGRAM, "daemon", "run"]
    with subprocess.Popen(
        [shutil.which(command[0]), *command[1:]], env={}, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert "Listening" in process.stderr.readline()
            yield process
        finally:
            process.terminate()


def test_the_units_in_the_source_are_valid_as_they_are(omni):
    (programs := omni.sealed.home / ".local/bin").mkdir(parents=True)
    (programs / "omni").symlink_to(PROGRAM)
    verify(omni, ROOT / "systemd")


def test_an_activated_daemon_says_it_is_ready_and_runs_engines_with_no_path_of_its_own(omni):
    notices = f"omni-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{notices}")
        manager.settimeout(PATIENCE)
        with activator(omni, f"@{notices}") as service:
            inode = (omni.home / "omni.sock").stat().st_ino
            reply = omni("send", "-e", "claude", "--permissions", "all", "RUN env")
            assert f"HOME={omni.sealed.home}" in reply
            assert "LISTEN_" not in reply
            assert "NOTIFY_SOCKET" not in reply
            assert (omni.pid, manager.recv(100)) == (service.pid, b"READY=1")
            service.terminate()
            assert (manager.recv(100), service.wait()) == (b"STOPPING=1", 0)
            assert "is listening on" in service.stderr.read()
            assert "is listening on" in omni.log()
    assert (omni.home / "omni.sock").stat().st_ino == inode


def test_an_activated_daemon_that_cannot_start_tells_its_client_why(omni):
    (omni.home / "omni.db").write_text("not a database, and long enough to show it")
    with activator(omni, "") as service:
        assert "omni.db is damaged" in omni.fails("ls")
        assert service.wait() == 1


def test_without_a_manager_nothing_is_installed_and_no_rival_is_started(omni):
    assert "omni needs no units" in omni.fails("daemon", "install")
    assert not unit_folder(omni).exists()

    unit_folder(omni).mkdir(parents=True)
    (unit_folder(omni) / systemd.SOCKET).write_text(f"ListenStream={omni.home}/omni.sock\n")
    assert "enable-linger" in omni.fails("ls")
    assert "systemd runs" in omni.fails("daemon", "run")
    assert not (omni.home / "daemon.lock").exists()
    omni.run("daemon", "uninstall", status=None)
    assert omni.json("ls") == []


@pytest.mark.slow
def test_under_a_real_manager(omni, model):
    odd = omni.home.rename(omni.sealed.root / 'a "b" 100% $c\\d é')
    omni.home, omni.env["OMNI_HOME"] = odd, str(odd)
    with user_manager(omni) as systemctl:

        def service_pid():
            return int(systemctl("show", "--value", "-p", "MainPID", systemd.SERVICE))

        _, busy = hang(omni)
        assert "turns are running" in omni.fails("daemon", "install")
        omni("interrupt", busy)
        assert omni.json("daemon", "install")["pid"] == service_pid()
        verify(omni, unit_folder(omni))
        assert systemctl("is-enabled", systemd.SOCKET) == "enabled"
        assert stat.S_IMODE((odd / "omni.sock").stat().st_mode) == 0o600
        assert omni.json("daemon", "install")["pid"] == service_pid()
        elsewhere = {"OMNI_HOME": str(omni.sealed.root / "other")}
        assert "another store" in omni.fails("daemon", "install", env=elsewhere)

        # An orderly stop, and the socket starts it again.
        _, session = hang(omni)
        systemctl("stop", systemd.SERVICE)
        assert systemctl("show", "--value", "-p", "Result", systemd.SERVICE) == "success"
        assert "not running" in omni.fails("daemon", "status")
        assert service_pid() == 0
        stopped = omni.transcript(session)
        assert stopped.session.status == "stopped"
        assert stopped.messages[-1].text.startswith("w0")
        assert "shut down" in stopped.notes[-1].text
        assert omni("send", "--new", "-e", "claude", "hello") == "echo: hello"

        killed = omni.pid
        omni.kill_daemon()
        eventually(lambda: service_pid() not in (0, killed), "a restart")

        def uninstall_the_units_program():
            unit = unit_folder(omni) / systemd.SERVICE
            unit.write_text(unit.read_text().replace('ExecStart=:"', 'ExecStart=:"/removed'))
            with unit.open("a") as file:
                file.write("[Unit]\nStartLimitBurst=1\n")  # It then gives up at once.
            systemctl("daemon-reload")
            omni("daemon", "stop")

        for mishap in (
            uninstall_the_units_program,
            lambda: systemctl("stop", systemd.SOCKET, systemd.SERVICE),
            (odd / "omni.sock").unlink,
            lambda: omni("daemon", "stop"),
        ):
            mishap()
            assert omni.json("daemon", "start")["pid"] == service_pid()

        omni("daemon", "uninstall")
        assert not list(unit_folder(omni).rglob("omni.*"))
        assert omni.json("daemon", "start")["pid"]
        assert service_pid() == 0
