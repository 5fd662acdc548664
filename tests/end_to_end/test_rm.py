"""`omni rm`."""

import pytest
from inline_snapshot import snapshot

from tests.support.attempts import ALL, COMMIT, attempt, place_of, worktree_count
from tests.support.control import converse
from tests.support.output import output_of


def test_rm_refuses_an_applied_attempt_until_a_ref_holds_its_commit(omni, quick_repo):
    session, place = attempt(omni, quick_repo, f"echo x > x; git add x; {COMMIT}")
    commit = place.git("rev-parse", "HEAD")[:12]
    omni("apply", session, "--yes")
    assert f"commit {commit}" in omni.fails("rm", session, "--yes")
    quick_repo.git("branch", "saved", commit)
    omni("rm", session, "--yes")
    assert not place.root.exists()


def test_rm_force_lists_what_it_discards(omni, quick_repo):
    session, place = attempt(omni, quick_repo, f"echo x | tee .env new; {COMMIT}")
    commit = place.git("rev-parse", "HEAD")[:12]
    said = omni.run("rm", session, "--yes", "--force").stderr
    assert f"{place.root} has:\n  .env\n  new\n  commit {commit}\n" in said
    assert not place.root.exists()


def test_rm_refuses_a_file_that_apply_had_to_skip(omni, quick_repo):
    quick_repo.write({".env": "mine"})
    session, place = attempt(omni, quick_repo, "echo theirs > .env; : > .gitignore")
    omni("apply", session, "--yes")
    assert ".env" in omni.fails("rm", session, "--yes")
    assert place.read(".env") == "theirs\n"


def test_rm_names_the_undone_files_that_only_its_snapshots_hold(omni, quick_repo):
    omni("send", *ALL, "RUN echo draft > draft")
    omni("undo", "--files", "--yes")
    said = omni.fails("rm", status=2)
    assert "2 snapshots" in said and "draft" in said


def test_a_shared_worktree_goes_with_the_last_session_in_it(omni, quick_repo):
    first, place = attempt(omni, quick_repo, "true")
    second = omni.json("rerun", first, "-1", "hello")["session"]
    omni("rm", first, "--yes")
    assert place.root.exists()
    omni("rm", second, "--yes")
    assert not place.root.exists()


def test_removing_a_session_erases_its_own_words_and_spares_its_forks(omni, model):
    source = omni.json("send", "shared-words")["session"]
    omni("send", "private-words")
    fork = omni.json("rerun", source, "2", "forked")["session"]
    assert "--yes" in omni.fails("rm", source, status=2)
    omni("rm", source, "--yes")
    assert "no session" in omni.fails("show", source)
    stored = b"".join(path.read_bytes() for path in omni.home.rglob("*") if path.is_file())
    assert b"private-words" not in stored
    omni("send", fork, "more")
    assert model.last.texts[::2] == ["shared-words", "forked", "more"]


def test_rm_without_a_terminal_needs_yes(example):
    assert output_of(example, "rm", "parser") == snapshot("""\
--- stderr
error: Delete session1 (Write a parser., 4 messages)? There is no terminal to ask in.
hint: Add --yes.
--- exit 2
""")


def test_rm_says_what_it_removed(omni):
    assert output_of(omni, "rm", converse(omni, "one"), "--yes") == snapshot("""\
--- stderr
Removed session1.
""")


@pytest.mark.slow
def test_an_attempts_changes_go_only_by_force_or_stay_in_its_worktree(omni, repo, raced):
    omni("apply", "try-2", "--replace", "--yes")
    assert "unapplied changes: src/b.py" in omni.fails("rm", "try-1", "--yes")
    omni("rm", "try-1", "--yes", "--force")
    kept = place_of(omni, repo, "try-3")
    omni("rm", "try-3", "--yes", "--keep-worktree")
    assert worktree_count(repo) == 1
    assert kept.read("src/b.py").startswith("uncommitted")
