"""The daemon is killed while a snapshot is on its way to the disk, or a turn pauses for a slim."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from omni_daemon.history.pairing import UNKNOWN
from tests.support import stalling
from tests.support.omni import eventually
from tests.support.repository import Repository
from tests.support.talk import Talk

pytestmark = pytest.mark.slow


@pytest.fixture
def project(omni):
    made = Repository(omni.project, omni.sealed.home).init({"a.txt": "a\n", "mine.txt": "old\n"})
    made.write({"mine.txt": "uncommitted\n"})
    return made


@contextmanager
def killed_at(omni, moment):
    """Runs a daemon, and kills it after the body, once it has reached the moment."""
    command = [sys.executable, "-P", stalling.__file__, omni.sealed.root, str(moment)]
    with subprocess.Popen(command, env=omni.env, cwd="/") as daemon:
        try:
            eventually((omni.home / "omni.sock").exists, "the daemon to listen")
            yield
            eventually((omni.sealed.root / "stalled").exists, "the moment")
        finally:
            daemon.kill()


def assert_goes_on(omni, project, session):
    """A new turn gets the context, and its files come back from whole snapshots."""
    before = project.files()
    omni("send", session, "RUN rm *.txt")
    omni.assert_request_is_context(session)
    omni("undo", session, "--files", "--yes")
    assert project.files() == before


@pytest.mark.parametrize("published", [0, 1, 2, 3])
def test_a_kill_while_a_turns_first_snapshot_is_stored(omni, model, project, published):
    at_first = project.files()
    with killed_at(omni, published):
        talk = Talk(omni, "claude", permissions="all")
        talk.say("RUN echo one >> a.txt")
        project.write({"later.txt": "mine too\n"})
        (omni.sealed.root / "armed").touch()
        talk.begin("HANG")
        model.wait(2)
    before = project.files()
    assert "HANG" in omni.texts(talk.id)
    assert_goes_on(omni, project, talk.id)
    assert "the daemon ended during the turn" in omni.fails("undo", talk.id, "--files", "--yes")
    assert project.files() == before
    omni("undo", talk.id)
    omni("undo", talk.id, "--files", "--yes")
    assert project.files() == at_first | {"later.txt": before["later.txt"]}


@pytest.mark.parametrize("published", [0, 1, 2, 3])
def test_a_kill_while_the_snapshot_after_a_call_is_stored(omni, model, project, published):
    at_first = project.files()
    with killed_at(omni, published):
        talk = Talk(omni, "claude", permissions="all")
        talk.say("hello")
        talk.begin(f"RUN echo one > mine.txt; touch {omni.sealed.root}/armed THEN HANG")
        model.wait(2)
        eventually(lambda: any(each.role == "tool" for each in talk.shown().messages))
    before = project.files()
    assert_goes_on(omni, project, talk.id)
    if published == 3:
        omni("undo", talk.id, "--files", "--yes")
        assert project.files() == at_first
        return
    assert "before it was stored" in omni.fails("undo", talk.id, "--files", "--yes")
    assert project.files() == before
    # The work that the call overwrote is still in the snapshot from before it.
    assert omni("rerun", talk.id, "2", "RUN cat mine.txt", "--worktree") == "result: uncommitted"


@pytest.mark.parametrize("moment", stalling.IN_A_PAUSE)
def test_a_kill_while_claude_is_paused_for_a_slim(omni, model, project, moment):
    at_first = project.files()
    outputs = [f"THINK RUN seq {number}000 {number + 4}000" for number in range(1, 4)]
    # The last step turns automatic slims on, once omni has heard of all the outputs before it.
    config = omni.home / "config.toml"
    turn_on = f"""RUN sleep 0.5; echo one >> a.txt; sed -i '1i slim = "auto"' {config}; echo on"""
    with killed_at(omni, moment):
        talk = Talk(omni, "claude", permissions="all")
        talk.begin(" THEN ".join([*outputs, turn_on, "not paused"]))
    shown = omni.transcript(talk.id)
    assert shown.session.status == "stopped"
    *earlier, last = (each.text for each in shown.messages if each.role == "tool")
    assert [text[-4:] for text in earlier] == ["5000", "6000", "7000"]
    # Claude Code reports a result only once omni has answered, though the tool has finished.
    assert last == (UNKNOWN if moment == "decided" else "on")
    omni("retry", talk.id)
    omni.assert_request_is_context(talk.id)
    assert omni.texts(talk.id).count("Continue from where you stopped.") == 1
    assert talk.heard("masked by omni", "2345\\n") == ["masked by omni"] and not model.refusals
    assert_goes_on(omni, project, talk.id)
    before = project.files()
    undone = omni.run("undo", talk.id, "--to", "0", "--files", "--yes", status=None)
    # The last call's snapshot is recorded with its result, or else a moment later.
    if moment == "decided" and undone.returncode:
        assert "the daemon ended during the turn" in undone.stderr and project.files() == before
    else:
        assert project.files() == at_first
