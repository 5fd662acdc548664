"""A full disk, and a store that is read-only, damaged or moved."""

import ctypes
import os
import shutil

import psutil
import pytest

from omni_protocol import events
from tests.support.control import converse, hang
from tests.support.omni import eventually, until

_PR_CAPBSET_DROP, _CAP_DAC_OVERRIDE = 24, 1


def obey_file_modes():
    """Makes root obey file modes. For other users the call fails, and is not needed."""
    ctypes.CDLL(None).prctl(_PR_CAPBSET_DROP, _CAP_DAC_OVERRIDE, 0, 0, 0)


def test_a_full_disk_refuses_new_messages_and_loses_no_reply(omni, model):
    earlier = converse(omni, "one")
    daemon, session = hang(omni)
    process = psutil.Process(omni.pid)
    room = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (0, room[1]))

    assert "Free some space" in omni.fails("send", earlier, "refused")
    assert omni.texts(earlier) == ["one", "echo: one"]
    model.release()
    assert until(daemon, events.TurnEnded).outcome.problem.kind == "store"

    process.rlimit(psutil.RLIMIT_FSIZE, room)
    eventually(lambda: omni.status(session) != "running", "the turn to be stored")
    assert omni.texts(session) == ["HANG", "w0 w1 w2 released"]
    assert omni("send", earlier, "two") == "echo: two"
    assert model.last.texts == ["one", "echo: one", "two"]


def test_a_read_only_store_is_named_and_left_alone(omni):
    session = converse(omni, "one")
    omni("daemon", "stop")
    (store := omni.home / "omni.db").chmod(0o400)
    before = store.read_bytes()
    said = omni.fails("send", session, "two", preexec_fn=obey_file_modes)
    assert f"Cannot write {store}" in said
    assert store.read_bytes() == before
    omni("daemon", "stop")
    store.chmod(0o600)
    assert omni("send", session, "two", preexec_fn=obey_file_modes) == "echo: two"


def test_a_damaged_message_harms_only_its_own_session(omni):
    damaged, sound = converse(omni, "FAST 2"), converse(omni, "other")
    omni("daemon", "stop")
    store = omni.home / "omni.db"
    store.write_bytes(store.read_bytes().replace(b'"text":"w0 w1 "', b"\0" * 15))
    for words in (["show", damaged], ["send", damaged, "more"], ["export", damaged]):
        assert "is damaged" in omni.fails(*words)
    assert omni("send", sound, "more") == "echo: more"
    omni("edit-history", damaged, "--plan", "-", stdin="pick 0")
    assert omni("send", damaged, "mended") == "echo: mended"
    omni("rm", damaged, "--yes")


@pytest.mark.slow
def test_a_backup_taken_mid_turn_replaces_a_ruined_store_as_the_help_says(omni):
    session, backup = converse(omni, "one"), omni.project / "backup.db"
    _, running = hang(omni)
    omni("backup", backup)
    assert "exists" in omni.fails("backup", backup)
    omni("daemon", "stop")

    store = omni.home / "omni.db"
    whole = store.read_bytes()
    for ruin in (b"", whole[: len(whole) // 2], whole[:100] + os.urandom(len(whole) - 100)):
        store.write_bytes(ruin)
        assert "never replaces it" in omni.fails("ls")
        assert store.read_bytes() == ruin
    for file in omni.home.glob("omni.db*"):
        file.unlink()
    shutil.copy(backup, store)
    assert omni("send", session, "two") == "echo: two"
    assert omni.model.last.texts == ["one", "echo: one", "two"]
    assert omni.status(running) == "stopped"


def test_nothing_is_acknowledged_while_the_store_is_away(omni):
    session, store = converse(omni, "one"), omni.home / "omni.db"
    store.rename(away := omni.home / "away")
    assert "moved, replaced or deleted" in omni.fails("send", session, "lost")
    away.rename(store)
    assert omni("send", session, "two") == "echo: two"
