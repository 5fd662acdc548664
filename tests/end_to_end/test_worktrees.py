"""How a session's worktree is made and prepared, and how long it stays."""

import json
import shutil

import pytest

from tests.support.attempts import ALL, COMMIT, attempt, place_of, worktree_count
from tests.support.omni import eventually


def test_a_failed_preparation_leaves_no_worktree(omni, repo):
    subfolder = {"cwd": repo.root / "src"}
    source = omni.json("send", "-e", "chat", "hello", **subfolder)["session"]
    omni.configure(tables='[files]\nprepare_worktree = ["sh", "-c", "echo no way >&2; exit 4"]')
    refused = omni.fails("rerun", source, "0", "x", "--worktree")
    assert "status 4" in refused and "no way" in refused
    assert worktree_count(repo) == 0
    assert len(omni.json("ls")) == 1


@pytest.mark.slow
def test_a_prepared_worktree_stays_only_while_it_has_work_of_its_own(omni, repo):
    repo.write({".env": "KEY=1"})
    source = omni.json("send", "-e", "chat", "hello", cwd=repo.root / "src")["session"]
    prepare = json.dumps(["sh", "-c", 'cp "$OMNI_ORIGIN/.env" . && touch prepared'])
    omni.configure(tables=f"[files]\nprepare_worktree = {prepare}")
    idle = omni.json("rerun", source, "0", "x", "--worktree")["session"]
    omni("rm", idle, "--yes")
    assert worktree_count(repo) == 0

    commit = "git -c user.name=Agent -c user.email=agent@example.com commit -qm work"
    task = f"RUN cp ../.env copy && git add copy && {commit}"
    first = omni.json("rerun", source, "0", task, "--worktree", "-e", "claude", *ALL)["session"]
    second = omni.json("rerun", first, "-1", "x", "--worktree", "-e", "chat")["session"]
    assert place_of(omni, repo, second).root.name == "src"
    omni("apply", second, "--yes")
    assert repo.git("status", "--short") == "?? src/copy\n"
    assert repo.read("src/copy") == "KEY=1"
    assert omni.transcript(second).session.cwd == str(repo.root / "src")
    assert "only it has commit" in omni.run("apply", first).stderr
    assert worktree_count(repo) == 1
    repo.git("branch", "saved", repo.git("worktree", "list").split()[4])
    omni("rm", first, "--yes")
    assert worktree_count(repo) == 0


def test_a_kept_worktree_outlives_later_sessions_in_it(omni, quick_repo):
    session, place = attempt(omni, quick_repo, "true")
    omni("rm", session, "--yes", "--keep-worktree")
    later = omni.json("send", "--new", "hello", cwd=place.root)["session"]
    omni("rm", later, "--yes", "--force")
    assert place.read("src/b.py") == "b\n"


def test_a_worktree_that_was_moved_keeps_its_commits_through_a_restart(omni, quick_repo):
    session, place = attempt(omni, quick_repo, COMMIT)
    omni("rm", session, "--yes", "--keep-worktree")
    moved = quick_repo.at(shutil.move(place.root, omni.sealed.root / "moved"))
    omni("daemon", "stop")
    omni("daemon", "start")
    eventually(lambda: not [*omni.home.glob("worktrees/*")], "its record to go")
    assert moved.git("log", "-1", "--format=%s") == "work\n"


def test_a_prepared_folder_counts_once_the_attempt_has_written_in_it(omni, quick_repo):
    quick_repo.write({".git/info/exclude": "deps/\n"})
    prepare = json.dumps(["sh", "-c", "mkdir -p deps/lib; echo x > deps/lib/x"])
    with (omni.home / "config.toml").open("a") as config:
        config.write(f"[files]\nprepare_worktree = {prepare}\n")
    omni("rm", attempt(omni, quick_repo, "cat deps/lib/x")[0], "--yes")
    patched, _ = attempt(omni, quick_repo, "echo patch >> deps/lib/x")
    assert "has deps" in omni.fails("rm", patched, "--yes")


def test_a_worktree_of_a_sparse_checkout_shows_no_deletions(omni, quick_repo):
    quick_repo.write({"far/away": "x"})
    quick_repo.commit()
    quick_repo.git("sparse-checkout", "set", "src")
    _, place = attempt(omni, quick_repo, "true")
    assert place.git("status", "--short") == ""
    assert place.files() == quick_repo.files()


def test_a_worktree_fork_keeps_the_start_of_its_sources_request(omni, model, repo):
    omni("send", "-e", "claude", "THINK one")
    omni("send", "two")
    source = json.loads(model.last.raw)
    omni("rerun", ".", "2", "other", "--worktree")
    fork = json.loads(model.last.raw)
    assert (fork["system"], fork["tools"]) == (source["system"], source["tools"])
    assert fork["messages"][0] == source["messages"][0]
    assert "The project has moved" in model.last.texts[-2]
    omni("send", "more")
    omni.assert_request_is_context()
