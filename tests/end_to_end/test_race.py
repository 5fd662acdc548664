"""One prompt is given to several attempts at once."""

import json
import os
import signal

import pytest

from tests.support.attempts import ALL, place_of, worktree_count
from tests.support.omni import PATIENCE, eventually

ENGINES = ("-e", "claude", "-e", "codex", "-e", "gemini")


@pytest.mark.slow
def test_three_engines_race_from_the_files_as_they_were(omni, repo):
    repo.write({"src/b.py": "uncommitted\n"})
    then = repo.files()
    source = omni.json("send", *ALL, "RUN echo wrong > src/b.py")["session"]
    omni.model.requests.clear()
    raced = omni.run("rerun", ".", "0", "RUN pwd >> src/b.py", *ENGINES, "--name", "try")
    assert "3 attempts" in raced.stderr
    assert omni.transcript().session.id == source
    header, *rows = (line.split() for line in raced.stdout.splitlines())
    assert header == ["SESSION", "ENGINE", "RESULT", "FILES", "TIME", "TOKENS", "COST", "REPLY"]
    assert [(row[1].split(":")[0], *row[2:4]) for row in rows] == [
        (engine, "done", "1") for engine in ENGINES[1::2]
    ]
    for session, *_ in rows:
        place = place_of(omni, repo, session)
        assert place.read("src/b.py") == f"uncommitted\n{place.root}\n"
        assert place.files().keys() == then.keys()
        told = f"your working directory is now {place.root}"
        assert any(told.encode() in request.raw for request in omni.model.requests)
    assert repo.read("src/b.py") == "wrong\n"


@pytest.mark.slow
def test_a_new_task_is_raced_in_a_repository_with_no_commits(omni, empty_repo, answering):
    (omni.sealed.bin / "codex").unlink()
    words = ("send", "--new", *ALL, "RUN echo made > made", *ENGINES[:4])
    won, lost = omni.json(*words)
    assert (won["status"], won["files"]) == ("idle", [{"path": "made", "kind": "added"}])
    assert (lost["status"], lost["problem"]["kind"]) == ("failed", "not_installed")
    assert empty_repo.files() == {}
    answering(["apply", won["session"]], ("Change the files?", "y"), ("other attempts", "y"))
    assert empty_repo.read("made") == "made\n"
    assert [session["id"] for session in omni.json("ls")] == [won["session"]]
    assert os.listdir(omni.home / "worktrees") == []

    omni("rm", won["session"], "--yes")
    eventually(lambda: not os.listdir(omni.home / "snapshots"), "the snapshots to be reclaimed")


def test_an_attempt_that_needs_an_answer_waits_while_the_others_finish(omni, repo):
    words = ("send", "--new", "-e", "claude", "-e", "chat", "WRITE made text")
    waiting, other = omni.json(*words, status=3)
    assert waiting["status"] == "waiting"
    assert other["status"] != "waiting"
    assert "A turn is running" in omni.fails("apply", waiting["session"], "--yes")


def test_a_race_that_cannot_run_is_refused_before_anything_is_stored(omni):
    assert "no git repository" in omni.fails("send", "--new", "-n", "2", "x", status=2)
    assert "--new" in omni.fails("send", "-n", "2", "x", status=2)
    assert "1 to 16" in omni.fails("send", "--new", "-n", "17", "x", status=2)
    assert omni.json("ls") == []


def test_ctrl_c_stops_every_attempt_of_a_read_only_race_outside_a_repository(omni):
    racing = omni.start("send", "--new", "-n", "3", "--permissions", "read-only", "HANG", "--json")
    eventually(lambda: len(omni.model.requests) == 3)
    racing.send_signal(signal.SIGINT)
    outcomes = json.loads(racing.communicate(timeout=PATIENCE)[0])
    assert racing.returncode == 130
    assert [each["status"] for each in outcomes] == ["stopped"] * 3
    assert "no git repository" in omni.fails(
        "rerun", outcomes[0]["session"], "0", "x", "--worktree"
    )


def test_a_race_that_is_cut_short_while_being_prepared_leaves_no_worktree(omni, repo):
    prepare = json.dumps(["sh", "-c", "touch preparing; sleep 600"])
    omni.configure(tables=f"[files]\nprepare_worktree = {prepare}")

    def start_preparing():
        racing = omni.start("send", "--new", "-n", "2", "x")
        eventually(lambda: len([*omni.home.glob("worktrees/*/preparing")]) == 2)
        return racing

    start_preparing().send_signal(signal.SIGINT)
    eventually(lambda: not os.listdir(omni.home / "worktrees"), "the worktrees to go")
    start_preparing()
    omni.kill_daemon()
    assert omni.json("ls") == []
    eventually(lambda: not os.listdir(omni.home / "worktrees"), "the worktrees to go")
    assert worktree_count(repo) == 0


def test_a_check_ranks_the_attempts_and_its_files_are_not_applied(omni, repo):
    check = "echo junk > report; test -e made"
    words = ("send", "--new", *ALL, "-e", "demo", "-e", "claude", "--name", "try")
    loser, winner = omni(*words, "RUN touch made", "--check", check, "--no-wait").split()
    waited = omni.run("wait", "try", "--race")
    header, *rows = (line.split() for line in waited.stdout.splitlines())
    assert header[:5] == ["SESSION", "NAME", "ENGINE", "RESULT", "CHECK"]
    assert [(*row[:2], row[4]) for row in rows] == [
        (winner, "try-2", "passed"),
        (loser, "try-1", "failed"),
    ]
    assert "`omni apply try-2`" in waited.stderr
    assert omni.json("wait", loser, status=1)["check"] == {"passed": False, "output": ""}
    omni("apply", winner, "--yes")
    assert {"made", "report"} & repo.files().keys() == {"made"}
