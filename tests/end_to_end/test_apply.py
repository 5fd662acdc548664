"""`omni apply`."""

from pathlib import Path

import pytest
from inline_snapshot import snapshot

from tests.support.attempts import ALL, GIT, attempt, kept_folder, place_of, worktree_count
from tests.support.jobs import LASTING, lasting_process
from tests.support.omni import is_alive
from tests.support.output import output_of


def test_apply_leaves_a_new_file_in_an_ignored_folder_and_says_where(omni, quick_repo):
    quick_repo.write({".git/info/exclude": "results/\n", "results/old.csv": "old"})
    session, place = attempt(omni, quick_repo, "mkdir results; echo new > results/new.csv")
    said = omni.run("apply", session, "--yes").stderr
    assert f"{place.root} stays, as only it has results" in said
    assert place.read("results/new.csv") == "new\n"


@pytest.mark.parametrize("command", ["git checkout -- . && git clean -fd", f"{GIT} stash -u"])
def test_apply_keeps_uncommitted_work_that_the_attempt_discarded(omni, quick_repo, command):
    quick_repo.write({"a.txt": "my edit\n", "notes": "mine\n", "src/b.py": None})
    mine = quick_repo.files()
    session, _ = attempt(omni, quick_repo, f"{command}; echo new > new")
    assert "Your uncommitted work is kept" in omni.run("apply", session, "--yes").stderr
    assert quick_repo.files().keys() == {*mine, "new"}
    assert mine.items() <= quick_repo.files().items()


def test_apply_says_that_the_checkout_is_on_another_branch(omni, quick_repo):
    session, _ = attempt(omni, quick_repo, "echo x > new")
    quick_repo.git("checkout", "-qb", "release")
    said = omni.fails("apply", session, status=2)
    assert "began on the branch main, but the checkout is now on release" in said


def test_an_attempt_that_makes_its_checkout_sparse_deletes_nothing(omni, quick_repo):
    before = quick_repo.files()
    session, place = attempt(omni, quick_repo, "git status; git sparse-checkout set other")
    assert "src/b.py" not in place.files()
    omni("apply", session, "--yes")
    assert quick_repo.files() == before


def test_remove_others_sets_their_work_aside(omni, quick_repo):
    won, lost = omni.json("send", "--new", "-n", "2", *ALL, "RUN pwd | tee new > .env")
    folder = omni.transcript(lost["session"]).session.cwd
    said = omni.run("apply", won["session"], "--yes", "--remove-others").stderr
    assert {file.name: file.read_text() for file in kept_folder(said).iterdir()} == {
        "new": f"{folder}\n",
        ".env": f"{folder}\n",
    }
    assert not Path(folder).exists()


def test_apply_lists_the_files_that_it_changed(omni, quick_repo):
    session, _ = attempt(omni, quick_repo, "echo new | tee src/b.py made")
    assert output_of(omni, "apply", session, "--yes") == snapshot("""\
Applied session1 (2 files). It is now current, in /project.
--- stderr
This changes 2 files in /project:
  added     made
  modified  src/b.py
""")


@pytest.mark.slow
def test_the_winner_of_a_race_replaces_the_work_of_the_source(omni, repo, raced):
    repo.write({"a.txt": "the user's own"})
    mine, winner = repo.files(), place_of(omni, repo, "try-2").read("src/b.py")
    refused = omni.fails("apply", "try-2", "--yes")
    assert "conflict: src/b.py" in refused
    assert "--replace" in refused
    assert repo.files() == mine
    applied = omni.run("apply", "try-2", "--replace", "--yes")
    assert (repo.read("src/b.py"), repo.read("a.txt")) == (winner, "the user's own")
    assert f"omni rm --force {raced[0]} {raced[2]}" in applied.stderr
    assert omni.transcript().session.name == "try-2"
    assert worktree_count(repo) == 2
    omni("send", "RUN pwd > where")
    assert repo.read("where") == f"{repo.root}\n"
    omni("undo", "--to", "0", "--files", "--yes")
    assert repo.read("src/b.py") == "uncommitted\n"
    assert "where" not in repo.files()


@pytest.mark.parametrize("verb", ["apply", "rm"])
def test_inherited_work_that_the_checkout_has_lost_is_kept_and_named(omni, quick_repo, verb):
    quick_repo.write({"notes.md": "mine\n"})
    session, place = attempt(omni, quick_repo, "echo hi")
    quick_repo.git("clean", "-fd")
    said = omni.run(verb, session, "--yes").stderr
    assert "notes.md" in said and not place.root.exists()
    assert (kept_folder(said) / "notes.md").read_text() == "mine\n"


@pytest.mark.slow
def test_a_job_goes_on_in_the_worktree_after_apply_until_rm_ends_it(omni, repo):
    session = omni.json("send", "--new", "--worktree", *ALL, f"JOB {LASTING}")["session"]
    place, pid = place_of(omni, repo, session), lasting_process(omni)
    said = omni.run("apply", "--yes").stderr
    assert f"{place.root} stays: a background job runs in it" in said
    omni("send", "onward")
    assert is_alive(pid) and place.root.exists()
    assert "running in the background. This ends it." in omni.run("rm", "--yes").stderr
    assert not is_alive(pid) and not place.root.exists()


@pytest.mark.slow
def test_a_worktree_stays_for_the_job_of_another_session_that_has_left_it(omni, repo):
    source = omni.json("send", "--new", "--worktree", *ALL, "hello")["session"]
    place = place_of(omni, repo, source)
    fork = omni.json("rerun", source, "0", f"JOB {LASTING}")["session"]
    pid = lasting_process(omni)
    for session in (fork, source):
        omni("apply", session, "--yes")
    omni("rm", source, "--yes")
    assert is_alive(pid) and place.root.exists()
    omni("rm", fork, "--yes")
    assert not place.root.exists()
