"""omni never removes the only copy of a file or a commit."""

import json
import re
import shutil
from pathlib import Path

import pytest

from omni_protocol.limits import UNTRACKED_FILE_BYTES
from tests.support.omni import eventually

ALL = ("--permissions", "all")
GIT = "git -c user.name=Agent -c user.email=agent@example.com -c protocol.file.allow=always"
COMMIT = f"{GIT} commit -q --allow-empty -m work"


@pytest.fixture
def repo(quick_repo):
    return quick_repo


def attempt(omni, repo, command):
    """A session that has run the command in a worktree, and that worktree."""
    session = omni.json("send", "--new", *ALL, "hello")["session"]
    fork = omni.json("rerun", session, "0", f"RUN {command}", "--worktree")["session"]
    return fork, repo.at(omni.transcript(fork).session.cwd)


def kept_folder(said):
    return Path(re.search(r"kept in (\S+)", said)[1])


def test_apply_leaves_a_new_file_in_an_ignored_folder_and_says_where(omni, repo):
    repo.write({".git/info/exclude": "results/\n", "results/old.csv": "old"})
    session, place = attempt(omni, repo, "mkdir results; echo new > results/new.csv")
    said = omni.run("apply", session, "--yes").stderr
    assert f"{place.root} stays, as only it has results" in said
    assert place.read("results/new.csv") == "new\n"


@pytest.mark.parametrize("command", ["git checkout -- . && git clean -fd", f"{GIT} stash -u"])
def test_apply_keeps_uncommitted_work_that_the_attempt_discarded(omni, repo, command):
    repo.write({"a.txt": "my edit\n", "notes": "mine\n", "src/b.py": None})
    mine = repo.files()
    session, _ = attempt(omni, repo, f"{command}; echo new > new")
    assert "Your uncommitted work is kept" in omni.run("apply", session, "--yes").stderr
    assert repo.files().keys() == {*mine, "new"} and mine.items() <= repo.files().items()


def test_rm_refuses_an_applied_attempt_until_a_ref_holds_its_commit(omni, repo):
    session, place = attempt(omni, repo, f"echo x > x; git add x; {COMMIT}")
    commit = place.git("rev-parse", "HEAD")[:12]
    omni("apply", session, "--yes")
    assert f"commit {commit}" in omni.fails("rm", session, "--yes")
    repo.git("branch", "saved", commit)
    omni("rm", session, "--yes")
    assert not place.root.exists()


def test_rm_force_lists_what_it_discards(omni, repo):
    session, place = attempt(omni, repo, f"echo x | tee .env new; {COMMIT}")
    commit = place.git("rev-parse", "HEAD")[:12]
    said = omni.run("rm", session, "--yes", "--force").stderr
    assert f"{place.root} has:\n  .env\n  new\n  commit {commit}\n" in said
    assert not place.root.exists()


def test_rm_refuses_a_file_that_apply_had_to_skip(omni, repo):
    repo.write({".env": "mine"})
    session, place = attempt(omni, repo, "echo theirs > .env; : > .gitignore")
    omni("apply", session, "--yes")
    assert ".env" in omni.fails("rm", session, "--yes") and place.read(".env") == "theirs\n"


def test_rm_names_the_undone_files_that_only_its_snapshots_hold(omni, repo):
    omni("send", *ALL, "RUN echo draft > draft")
    omni("undo", "--files", "--yes")
    said = omni.fails("rm", status=2)
    assert "2 snapshots" in said and "draft" in said


def test_remove_others_sets_their_work_aside(omni, repo):
    won, lost = omni.json("send", "--new", "-n", "2", *ALL, "RUN pwd | tee new > .env")
    folder = omni.transcript(lost["session"]).session.cwd
    said = omni.run("apply", won["session"], "--yes", "--remove-others").stderr
    assert {file.name: file.read_text() for file in kept_folder(said).iterdir()} == {
        "new": f"{folder}\n",
        ".env": f"{folder}\n",
    }
    assert not Path(folder).exists()


def test_a_kept_worktree_outlives_later_sessions_in_it(omni, repo):
    session, place = attempt(omni, repo, "true")
    omni("rm", session, "--yes", "--keep-worktree")
    later = omni.json("send", "--new", "hello", cwd=place.root)["session"]
    omni("rm", later, "--yes", "--force")
    assert place.read("src/b.py") == "b\n"


def test_a_worktree_that_was_moved_keeps_its_commits_through_a_restart(omni, repo):
    session, place = attempt(omni, repo, COMMIT)
    omni("rm", session, "--yes", "--keep-worktree")
    moved = repo.at(shutil.move(place.root, omni.sealed.root / "moved"))
    omni("daemon", "stop")
    omni("daemon", "start")
    eventually(lambda: not [*omni.home.glob("worktrees/*")], "its record to go")
    assert moved.git("log", "-1", "--format=%s") == "work\n"


def test_a_prepared_folder_counts_once_the_attempt_has_written_in_it(omni, repo):
    repo.write({".git/info/exclude": "deps/\n"})
    prepare = json.dumps(["sh", "-c", "mkdir -p deps/lib; echo x > deps/lib/x"])
    with (omni.home / "config.toml").open("a") as config:
        config.write(f"[files]\nprepare_worktree = {prepare}\n")
    omni("rm", attempt(omni, repo, "cat deps/lib/x")[0], "--yes")
    patched, _ = attempt(omni, repo, "echo patch >> deps/lib/x")
    assert "has deps" in omni.fails("rm", patched, "--yes")


@pytest.mark.parametrize(
    ("name", "content"),
    [(".env", "KEY=1"), ("big", "x" * (UNTRACKED_FILE_BYTES + 1))],
    ids=["ignored", "oversized"],
)
def test_undo_leaves_a_file_that_was_moved_out_of_hiding(omni, repo, name, content):
    repo.write({name: content})
    omni("send", *ALL, f"RUN mv {name} src/moved; git add src/moved; echo x > new")
    assert "only copy" in omni.run("undo", "--files", "--yes").stderr
    assert repo.read("src/moved") == content and "new" not in repo.files()


def test_undo_keeps_a_copy_of_a_file_that_was_moved_in_from_outside(omni, repo):
    (outside := omni.sealed.home / "thesis").write_text("years of work")
    omni("send", *ALL, f"RUN mv {outside} a.txt")
    said = omni.run("undo", "--files", "--yes").stderr
    assert (kept_folder(said) / "a.txt").read_text() == "years of work"
    assert repo.git("status", "--short") == ""


def test_undo_keeps_a_copy_of_what_a_turn_took_out_of_an_ignored_folder(omni, repo):
    repo.write({".git/info/exclude": "out/\n", "out/result": "42\n", "out/other": ""})
    omni("send", *ALL, "RUN cat out/result >> src/b.py; rm out/result")
    said = omni.run("undo", "--files", "--yes").stderr
    assert (kept_folder(said) / "src/b.py").read_text() == "b\n42\n"


def test_a_shared_worktree_goes_with_the_last_session_in_it(omni, repo):
    first, place = attempt(omni, repo, "true")
    second = omni.json("rerun", first, "-1", "hello")["session"]
    omni("rm", first, "--yes")
    assert place.root.exists()
    omni("rm", second, "--yes")
    assert not place.root.exists()


def test_a_turn_that_deletes_ignored_files_says_so(omni, repo):
    repo.write({".git/info/exclude": "out/\n", ".env": "KEY", "out/a/1": "1", "out/a/2": "2"})
    said = omni.run("send", *ALL, "RUN rm .env out/a/1").stderr
    assert re.search(r"in no snapshot.*: \.env, out/a/1\n", said)


@pytest.mark.parametrize("make", ["worktree add --detach inner", "clone . inner"])
def test_undo_leaves_what_another_session_did_in_a_nested_checkout(omni, repo, make):
    repo.git(*make.split())
    waiting, gate = omni.sealed.root / "waiting", omni.sealed.root / "gate"
    wait = f"RUN echo a > by-a; touch {waiting}; until [ -e {gate} ]; do sleep 0.02; done"
    outer = omni("send", *ALL, "--no-wait", wait)
    eventually(waiting.exists)
    omni("send", "--new", *ALL, "RUN echo b > by-b", cwd=repo.root / "inner")
    gate.touch()
    omni("wait", outer)
    omni("undo", outer, "--files", "--yes")
    assert repo.read("inner/by-b") == "b\n" and "by-a" not in repo.files()


def test_apply_says_that_the_checkout_is_on_another_branch(omni, repo):
    session, _ = attempt(omni, repo, "echo x > new")
    repo.git("checkout", "-qb", "release")
    said = omni.fails("apply", session, status=2)
    assert "began on the branch main, but the checkout is now on release" in said


def test_a_worktree_of_a_sparse_checkout_shows_no_deletions(omni, repo):
    repo.write({"far/away": "x"})
    repo.commit()
    repo.git("sparse-checkout", "set", "src")
    _, place = attempt(omni, repo, "true")
    assert place.git("status", "--short") == "" and place.files() == repo.files()


def test_an_attempt_that_makes_its_checkout_sparse_deletes_nothing(omni, repo):
    before = repo.files()
    session, place = attempt(omni, repo, "git status; git sparse-checkout set other")
    assert "src/b.py" not in place.files()
    omni("apply", session, "--yes")
    assert repo.files() == before


def test_diff_stat_shows_no_messages(omni, repo):
    session, _ = attempt(omni, repo, "echo x > new")
    shown = omni("diff", session, "--stat")
    assert "part at message 0" in shown and "added     new" in shown
    assert "hello" not in shown and "RUN" not in shown
