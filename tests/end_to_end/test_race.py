"""One prompt is given to several attempts at once."""

import json
import os
import signal

from tests.support.attempts import ALL, place_of, worktree_count
from tests.support.omni import PATIENCE, eventually

ENGINES = ("-e", "claude", "-e", "codex", "-e", "gemini")


def test_three_engines_race_from_the_files_as_they_were_and_the_winner_comes_home(omni, repo):
    repo.write({"src/b.py": "uncommitted\n"})
    then = repo.files()
    source = omni.json("send", *ALL, "RUN echo wrong > src/b.py")["session"]
    omni.model.requests.clear()
    raced = omni.run("rerun", ".", "0", "RUN pwd >> src/b.py", *ENGINES, "--name", "try")
    assert "3 attempts" in raced.stderr and omni.transcript().session.id == source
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

    compared = omni("diff", "try-1", "try-2")
    assert "part at message 0" in compared and f"+{place_of(omni, repo, 'try-2').root}" in compared
    assert "-wrong\n+uncommitted" in omni("diff", "try-1")

    repo.write({"a.txt": "the user's own"})
    mine, winner = repo.files(), place_of(omni, repo, "try-2").read("src/b.py")
    refused = omni.fails("apply", "try-2", "--yes")
    assert "conflict: src/b.py" in refused and "--replace" in refused and repo.files() == mine
    applied = omni.run("apply", "try-2", "--replace", "--yes")
    assert (repo.read("src/b.py"), repo.read("a.txt")) == (winner, "the user's own")
    assert f"omni rm --force {rows[0][0]} {rows[2][0]}" in applied.stderr
    assert omni.transcript().session.name == "try-2" and worktree_count(repo) == 2
    omni("send", "RUN pwd > where")
    assert repo.read("where") == f"{repo.root}\n"
    omni("undo", "--to", "0", "--files", "--yes")
    assert repo.read("src/b.py") == "uncommitted\n" and "where" not in repo.files()

    assert "unapplied changes: src/b.py" in omni.fails("rm", "try-1", "--yes")
    omni("rm", "try-1", "--yes", "--force")
    kept = place_of(omni, repo, "try-3")
    omni("rm", "try-3", "--yes", "--keep-worktree")
    assert worktree_count(repo) == 1 and kept.read("src/b.py").startswith("uncommitted")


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
    assert waiting["status"] == "waiting" and other["status"] != "waiting"
    assert "A turn is running" in omni.fails("apply", waiting["session"], "--yes")


def test_outside_a_repository_only_read_only_attempts_race_and_ctrl_c_stops_all(omni):
    assert "no git repository" in omni.fails("send", "--new", "-n", "2", "x", status=2)
    assert "--new" in omni.fails("send", "-n", "2", "x", status=2)
    assert "1 to 16" in omni.fails("send", "--new", "-n", "17", "x", status=2)
    assert omni.json("ls") == []

    racing = omni.start("send", "--new", "-n", "3", "--permissions", "read-only", "HANG", "--json")
    eventually(lambda: len(omni.model.requests) == 3)
    racing.send_signal(signal.SIGINT)
    outcomes = json.loads(racing.communicate(timeout=PATIENCE)[0])
    assert racing.returncode == 130 and [each["status"] for each in outcomes] == ["stopped"] * 3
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
