"""The daemon's life cycle."""

import json
import os
import shutil
import socket
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import apsw
import psutil
import pytest

import omni_protocol
from omni_client.sdk.connection import Connection
from omni_protocol import events
from omni_protocol.errors import OmniError
from omni_protocol.requests.daemon import GetStatus, Hello
from omni_protocol.requests.send import Send
from omni_protocol.version import PROTOCOL
from tests.support.control import converse, hang
from tests.support.omni import PATIENCE, eventually, is_alive, until

NOBODY = 65534


def ten_at_once(omni):
    """The pids of the daemons that ten clients reached."""
    clients = [omni.start("daemon", "start", "--json") for _ in range(10)]
    said = [client.communicate(timeout=PATIENCE) for client in clients]
    assert [client.returncode for client in clients] == [0] * 10, said
    return {json.loads(out)["pid"] for out, _ in said}


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_status_and_stop_do_not_start_a_daemon(omni):
    assert "not running" in omni.fails("daemon", "status")
    assert "was not running" in omni.run("daemon", "stop").stderr


def test_the_first_command_starts_the_only_daemon(omni):
    (omni.project / "trio.py").write_text("raise SystemExit('the project stood in for a library')")
    omni("new")
    state = omni.json("daemon", "status")
    assert state["socket"] == str(omni.home / "omni.sock")
    assert state["http"] is None
    assert omni.json("daemon", "start")["pid"] == state["pid"]
    assert "running already" in omni.fails("daemon", "run")


def test_the_daemon_takes_nothing_from_the_command_that_started_it(omni):
    omni("new", env={"SOME_KEY": "secret"})
    state = omni.json("daemon", "status")
    daemon = psutil.Process(state["pid"])
    assert "SOME_KEY" not in daemon.environ()
    assert daemon.cwd() == str(omni.home)


def test_the_daemons_files_are_private(omni):
    omni("new")
    for name in ("omni.sock", "omni.db", "daemon.log"):
        assert mode_of(omni.home / name) == 0o600


def test_stop_removes_the_socket_and_the_write_ahead_log(omni):
    omni("new")
    omni("daemon", "stop")
    assert not {"omni.sock", "omni.db-wal"} & set(os.listdir(omni.home))


def test_a_terminated_daemon_keeps_the_partial_reply(omni):
    foreground = omni.start("daemon", "run")
    assert "is listening" in foreground.stderr.readline()
    _, session = hang(omni)
    foreground.terminate()
    assert foreground.wait(PATIENCE) == 0
    assert (omni.status(session), omni.texts(session)) == ("stopped", ["HANG", "w0 w1 w2 "])


@pytest.mark.skipif(
    os.getuid() != 0 or Path("/proc/self/uid_map").read_text().split()[2] == "1",
    reason="only root can be another user",
)
def test_another_user_is_refused_even_if_the_modes_let_them_in(omni):
    omni("daemon", "start")

    def connect_as_another_user():
        connected = socket.socket(socket.AF_UNIX)
        os.seteuid(NOBODY)
        try:
            return connected, connected.connect_ex(str(omni.home / "omni.sock"))
        finally:
            os.seteuid(0)

    for folder in (omni.sealed.root, omni.home):
        folder.chmod(0o711)
    connected, failure = connect_as_another_user()
    with connected:
        assert os.strerror(failure) == "Permission denied"
    (omni.home / "omni.sock").chmod(0o666)
    connected, _ = connect_as_another_user()
    with connected, pytest.raises(OmniError, match="belongs to another user"):
        Connection(connected).call(Hello(protocol=PROTOCOL))


@pytest.mark.slow
def test_after_a_kill_ten_clients_get_one_daemon_and_nothing_is_sent_again(omni, model):
    daemon, session = hang(omni)
    daemon.call(Send(text="queued", session=session))
    with closing(apsw.Connection(str(omni.home / "omni.db"), apsw.SQLITE_OPEN_READONLY)) as store:
        saved = "SELECT count(*) FROM checkpoints WHERE instr(message, CAST('w2' AS BLOB))"
        eventually(lambda: store.execute(saved).get, "a checkpoint")
    omni.kill_daemon()
    assert (omni.home / "omni.sock").exists()

    assert ten_at_once(omni) == {omni.pid}
    assert omni.texts(session) == ["HANG", "w0 w1 w2 "]
    assert "the daemon ended during this turn" in omni("show", session)
    assert "Needs you / Stopped" in omni("ls")
    assert "Queued messages on hold: 1" in omni.fails("wait", session, status=130)
    assert len(model.requests) == 1


@pytest.mark.slow
def test_an_upgrade_waits_for_the_running_turn_and_then_replaces_the_daemon(omni, model):
    earlier = omni.sealed.root / "earlier"
    shutil.copytree(Path(omni_protocol.__file__).parent, earlier / "omni_protocol")
    os.utime(earlier / "omni_protocol/version.py", (1, 1))
    race = earlier / "omni_protocol/requests/race.py"
    race.write_text(race.read_text().replace('"race.get"', '"race.older"'))
    env = omni.env | {"PYTHONPATH": str(earlier)}
    command = [sys.executable, "-m", "omni_daemon", "--detached"]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as old:
        try:
            assert old.stdout.read() == b""
            daemon, _ = hang(omni)
            assert "will restart when idle" in omni.run("ls").stderr
            assert "from before the upgrade cannot do this" in omni.fails("wait")
            model.release()
            assert until(daemon, events.TurnEnded).outcome.reply.endswith("released")
            eventually(lambda: daemon.call(GetStatus()).turns == 0)
            assert ten_at_once(omni) == {omni.pid} != {old.pid}
            assert old.wait(PATIENCE) == 0
        finally:
            old.kill()


def test_a_deleted_socket_comes_back_and_the_turn_goes_on(omni, model):
    daemon, _ = hang(omni)
    pid = omni.pid
    for action in ("status", "start"):
        (omni.home / "omni.sock").unlink()
        assert omni.json("daemon", action)["pid"] == pid
    model.release()
    assert until(daemon, events.TurnEnded).outcome.status == "idle"
    (omni.home / "omni.sock").unlink()
    assert omni.run("daemon", "stop").stderr == ""
    eventually(lambda: not is_alive(pid))


def test_a_daemon_whose_folder_was_deleted_leaves_its_successor_alone(omni):
    orphan = psutil.Process(omni.json("daemon", "start")["pid"])
    try:
        shutil.rmtree(omni.home)
        assert omni.json("daemon", "start")["pid"] != orphan.pid
    finally:
        orphan.terminate()
    eventually(lambda: not is_alive(orphan.pid))
    assert (omni.home / "omni.sock").exists()


def test_its_files_follow_xdg_or_a_very_long_omni_home(omni):
    root, home = omni.sealed.root, omni.sealed.home
    long = root / ("é" * 100) / ("x" * 200)
    xdg = {f"XDG_{kind}_HOME": str(root / kind) for kind in ("DATA", "STATE", "CONFIG")}
    for env, data, state, config in [
        ({"OMNI_HOME": str(long)}, long, long, long),
        (xdg, root / "DATA/omni", root / "STATE/omni", root / "CONFIG/omni"),
        (
            {"XDG_DATA_HOME": "relative"},
            *(home / folder / "omni" for folder in (".local/share", ".local/state", ".config")),
        ),
    ]:
        env = {"OMNI_HOME": ""} | env
        try:
            started = omni.json("daemon", "start", env=env)
        finally:
            omni("daemon", "stop", env=env)
        assert (started["socket"], started["store"], started["config"]) == tuple(
            map(str, (data / "omni.sock", data / "omni.db", config / "config.toml"))
        )
        assert mode_of(data) == 0o700
        assert (state / "daemon.log").read_text().endswith("stopped\n")
    assert "too long" in omni.fails("daemon", "install", env={"OMNI_HOME": str(long)})


def test_a_store_from_a_newer_release_is_refused_and_not_touched(omni):
    converse(omni, "one")
    omni("daemon", "stop")
    with closing(apsw.Connection(str(store := omni.home / "omni.db"))) as db:
        db.pragma("user_version", 999)
    before = store.read_bytes(), store.stat().st_mtime_ns
    for command in (["ls"], ["daemon", "run"]):
        complaint = omni.fails(*command)
        assert "written by a newer omni" in complaint and "Upgrade omni" in complaint
    assert (store.read_bytes(), store.stat().st_mtime_ns) == before
