"""`omni undo` and `omni redo`."""

import os
import shlex
import shutil

import pytest
from inline_snapshot import snapshot

from omni_protocol.limits import UNTRACKED_FILE_BYTES
from omni_protocol.requests.undo import Undo
from tests.support.attempts import ALL, GIT, kept_folder
from tests.support.control import converse, hang
from tests.support.omni import eventually
from tests.support.output import output_of


def test_undo_and_redo_keep_every_kind_of_work_of_the_users(omni, repo, answering):
    repo.add_submodule("lib", {"lib.c": "lib\n"})
    repo.write({"gone": "gone", "stashed": "1"})
    repo.commit()
    repo.write({"stashed": "2"})
    repo.git("stash")
    repo.write({"staged": "staged"})
    repo.git("add", "staged")
    repo.write({"src/b.py": "unstaged\n", "untracked": "mine", "gone": None, ".env": "KEY"})
    before, git_before = repo.files(), repo.git_files()
    edits = "sed -i s/^line.1$/agent/ ../a.txt; rm ../untracked; echo x | tee new b.py ../lib/lib.c"
    sent = omni.run("send", "--name", "work", *ALL, f"RUN {edits}", cwd=repo.root / "src")
    assert "untracked (deleted)" in sent.stderr
    assert "lib/lib.c (modified), src/b.py (modified), src/new (added)" in omni("show", "work")
    after = repo.files()

    refused = omni.fails("undo", "work", "--files", status=2)
    assert "deleted   src/new" in refused
    assert "--yes" in refused
    assert repo.files() == after
    answering(["undo", "work", "--files"], ("[y/N]", "y"))
    assert repo.files() == before
    assert omni.texts("work") == []
    untouched = {name: file for name, file in repo.git_files().items() if "index" not in name}
    assert untouched.items() <= git_before.items()
    assert repo.git("diff", "--cached", "--name-only") == "staged\n"
    omni("redo", "work")
    assert repo.files() == after
    assert len(omni.texts("work")) == 4


def test_undo_merges_around_the_users_later_edits_and_refuses_a_conflict(omni, quick_repo):
    repo = quick_repo
    omni("send", "--name", "work", *ALL, "RUN sed -i s/^line.1$/agent/ a.txt; echo x > src/new")
    repo.write({"a.txt": repo.read("a.txt").replace("line 9", "user"), "src/new": "improved"})
    edited = repo.files()
    assert "conflict: src/new" in omni.fails("undo", "work", "--files", "--yes")
    assert repo.files() == edited
    assert len(omni.texts("work")) == 4
    repo.write({"src/new": "x\n"})
    omni("undo", "work", "--files", "--yes")
    assert "line 1\n" in repo.read("a.txt") and "user\n" in repo.read("a.txt")


def test_undo_goes_back_over_several_turns_a_commit_and_a_gc(omni, repo):
    first = repo.files()
    omni("send", *ALL, f"RUN echo one > one && git add one && {GIT} commit -qm work")
    omni("send", "RUN echo two > one THEN RUN echo two > two")
    third, head = repo.files(), repo.git("rev-parse", "HEAD")
    repo.git("gc", "--prune=now")

    assert "--files" in omni.run("undo").stderr
    assert repo.files() == third
    omni("redo")
    assert "Commits are neither" in omni.run("undo", "--to", "0", "--files", "--yes").stderr
    assert repo.files() == first
    assert repo.git("rev-parse", "HEAD") == head
    omni("undo", "--files", "--yes")
    assert repo.files() == third


def test_undo_spares_what_the_user_typed_during_a_turn_without_tools(omni, repo):
    omni("send", "-e", "chat", "--no-wait", "HANG")
    eventually(lambda: omni.model.requests)
    repo.write({"a.txt": "typed during the turn"})
    omni("interrupt")
    before = repo.files()
    omni("undo", "--files")
    assert repo.files() == before


def test_a_missing_snapshot_is_an_error(omni, repo):
    repo.write({"a.txt": "typed before the turn"})
    before = repo.files()
    omni.configure(tables="[files]\nsnapshots = false")
    session = omni.json("send", "unrecorded")["session"]
    for words in (["undo", "--files"], ["rerun", session, "0", "x", "--worktree"]):
        assert "is missing" in omni.fails(*words, "--yes")
    assert repo.files() == before
    assert len(omni.json("ls")) == 1
    assert len(omni.texts()) == 2
    omni("rerun", session, "0", "x", "--worktree", "--current-files")
    assert (omni.home / omni.transcript().session.cwd / "a.txt").read_text().startswith("typed")


@pytest.mark.slow
def test_a_daemon_that_is_killed_in_a_restore_or_a_turn_loses_nothing(omni, repo):
    trap, git = omni.sealed.root / "trap", omni.sealed.bin / "git"
    # Once the trap is set, the first blob is served and the daemon dies asking for the second.
    real = shlex.quote(shutil.which("git"))
    die = f'rm {trap}; read blob; echo $blob | {real} "$@"; read blob; kill -9 $PPID; exit'
    git.write_text(
        f'#!/bin/sh\ncase "$*" in *"cat-file --batch") if [ -e {trap} ]; then {die}; fi;; esac\n'
        f'exec {real} "$@"\n'
    )
    git.chmod(0o755)
    before = repo.files()
    omni("send", *ALL, "RUN echo agent | tee a.txt src/b.py new")
    after = repo.files()
    trap.touch()
    assert "connection to the daemon was lost" in omni.fails("undo", "--files", "--yes")
    assert repo.files() not in (before, after)
    assert len(omni.texts()) == 4
    assert repo.files() == after
    omni.connect().call(Undo(session=omni.transcript().session.id, files=True))
    assert repo.files() == before

    omni("send", "--no-wait", "RUN echo half > half THEN HANG")
    eventually(lambda: os.path.exists(repo.root / "half"))
    omni.kill_daemon()
    assert "the daemon ended during the turn" in omni.fails("undo", "--files", "--yes")
    omni("rerun", ".", "0", "x", "-e", "chat", "--worktree")
    assert repo.at(omni.transcript().session.cwd).files() == before


@pytest.mark.parametrize(
    ("name", "content"),
    [(".env", "KEY=1"), ("big", "x" * (UNTRACKED_FILE_BYTES + 1))],
    ids=["ignored", "oversized"],
)
def test_undo_leaves_a_file_that_was_moved_out_of_hiding(omni, quick_repo, name, content):
    quick_repo.write({name: content})
    omni("send", *ALL, f"RUN mv {name} src/moved; git add src/moved; echo x > new")
    assert "only copy" in omni.run("undo", "--files", "--yes").stderr
    assert quick_repo.read("src/moved") == content
    assert "new" not in quick_repo.files()


def test_undo_keeps_a_copy_of_a_file_that_was_moved_in_from_outside(omni, quick_repo):
    (outside := omni.sealed.home / "thesis").write_text("years of work")
    omni("send", *ALL, f"RUN mv {outside} a.txt")
    said = omni.run("undo", "--files", "--yes").stderr
    assert (kept_folder(said) / "a.txt").read_text() == "years of work"
    assert quick_repo.git("status", "--short") == ""


def test_undo_keeps_a_copy_of_what_a_turn_took_out_of_an_ignored_folder(omni, quick_repo):
    quick_repo.write({".git/info/exclude": "out/\n", "out/result": "42\n", "out/other": ""})
    omni("send", *ALL, "RUN cat out/result >> src/b.py; rm out/result")
    said = omni.run("undo", "--files", "--yes").stderr
    assert (kept_folder(said) / "src/b.py").read_text() == "b\n42\n"


@pytest.mark.parametrize("make", ["worktree add --detach inner", "clone . inner"])
def test_undo_leaves_what_another_session_did_in_a_nested_checkout(omni, quick_repo, make):
    quick_repo.git(*make.split())
    waiting, gate = omni.sealed.root / "waiting", omni.sealed.root / "gate"
    wait = f"RUN echo a > by-a; touch {waiting}; until [ -e {gate} ]; do sleep 0.02; done"
    outer = omni("send", *ALL, "--no-wait", wait)
    eventually(waiting.exists)
    omni("send", "--new", *ALL, "RUN echo b > by-b", cwd=quick_repo.root / "inner")
    gate.touch()
    omni("wait", outer)
    omni("undo", outer, "--files", "--yes")
    assert quick_repo.read("inner/by-b") == "b\n"
    assert "by-a" not in quick_repo.files()


def test_undo_says_what_it_took_back(omni):
    session = converse(omni, "one", "two")
    assert output_of(omni, "undo", session) == snapshot(
        "Undid revision 2 (turn: two). `omni redo session1` brings it back.\n"
    )


def test_undo_with_files_lists_them_and_needs_consent(omni, quick_repo):
    omni("send", *ALL, "RUN echo new | tee a.txt made")
    assert output_of(omni, "undo", "--files") == snapshot("""\
--- stderr
This changes 2 files in /project:
  modified  a.txt
  deleted   made
note: Uncertain whether the agent or you changed these during the turn: a.txt, made
error: Change the files? There is no terminal to ask in.
hint: Add --yes.
--- exit 2
""")


def test_undo_during_a_turn_says_how_to_end_the_turn(omni):
    _, session = hang(omni)
    assert output_of(omni, "undo", session) == snapshot("""\
--- stderr
error: A turn is running in session session1.
hint: Use `omni wait session1` or `omni interrupt session1` first.
--- exit 1
""")


def test_redo_without_an_undo_is_refused(example):
    assert output_of(example, "redo", "parser") == snapshot("""\
--- stderr
error: Session session1 has nothing to redo.
hint: `omni undo session1 --to REV` reaches any revision in `omni log session1`.
--- exit 1
""")


def test_undo_keeps_the_backup_of_an_ignored_file_that_was_overwritten(omni, quick_repo):
    quick_repo.write({".git/info/exclude": ".env\n", ".env": "key\n"})
    omni("send", *ALL, "RUN cp .env backup && echo placeholder > .env")
    said = omni.run("undo", "--files", "--yes").stderr
    assert (kept_folder(said) / "backup").read_text() == "key\n"


def test_undo_keeps_the_backup_of_an_ignored_file_that_a_later_turn_removed(omni, quick_repo):
    quick_repo.write({".git/info/exclude": ".env\n", ".env": "key\n"})
    omni("send", *ALL, "RUN cp .env backup")
    omni("send", "RUN rm .env")
    omni("undo", "--files", "--yes")
    said = omni.run("undo", "--files", "--yes").stderr
    assert (kept_folder(said) / "backup").read_text() == "key\n"


def test_a_turn_names_an_ignored_file_that_it_overwrote_but_not_build_output(omni, quick_repo):
    quick_repo.write({".git/info/exclude": ".env\nbuild/\n", ".env": "key", "build/app": "old"})
    omni("send", *ALL, "RUN echo new | tee .env build/app")
    assert "Changed, and in no snapshot, as ignored or too large: .env\n" in omni("show") + "\n"


def test_a_turn_that_reverts_the_ignore_rules_exposes_no_file(omni, quick_repo):
    quick_repo.write({".gitignore": "secrets.yml\n", "secrets.yml": "private-words"})
    omni("send", *ALL, "RUN echo > .gitignore")
    [archive] = omni.home.glob("snapshots/*")
    objects = quick_repo.git(f"--git-dir={archive}", "rev-list", "--objects", "--all")
    assert "a.txt" in objects and "secrets.yml" not in objects
