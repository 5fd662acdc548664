"""What a turn's snapshot covers, and that every turn has one."""

import re
import shutil
import signal
import subprocess
import time

import pytest

from tests.support.attempts import ALL
from tests.support.omni import PATIENCE, eventually
from tests.support.repository import Repository


@pytest.fixture
def hold_git(omni):
    """Makes a git command wait while the file `gate` exists. It touches `waiting` meanwhile."""

    def hold(command):
        gate, waiting = omni.sealed.root / "gate", omni.sealed.root / "waiting"
        wait = f"while [ -e {gate} ]; do touch {waiting}; sleep 0.02; done"
        git = omni.sealed.bin / "git"
        script = f'case "$*" in *{command}*) {wait};; esac\nexec {shutil.which("git")} "$@"'
        git.write_text(f"#!/bin/sh\n{script}\n")
        git.chmod(0o755)
        return gate, waiting

    yield hold
    (omni.sealed.root / "gate").unlink(missing_ok=True)


@pytest.mark.parametrize("folder", ["scratch", ".", ".vim"])
def test_dotfiles_at_home_are_neither_captured_nor_taken_back(omni, quick_repo, folder):
    home = Repository(omni.sealed.home, omni.sealed.home).init()
    home.write({".vim/vimrc": "set nu", ".ssh/id": "KEY", "Documents/cv": "old", "scratch/x": ""})
    home.git("add", ".vim")
    home.git("commit", "-qm", "Dotfiles")
    there = {"cwd": home.root / folder}
    omni("send", *ALL, "RUN echo new > ~/Documents/cv", **there)
    assert [*omni.home.glob("snapshots/*")] == []
    assert "is not a project" in omni.fails("undo", "--files", "--yes", **there)
    assert home.read("Documents/cv") == "new\n"


def test_snapshots_that_were_once_taken_of_a_home_are_not_restored(omni, quick_repo):
    omni("send", *ALL, "RUN echo new > a.txt")
    at_home = {"HOME": str(quick_repo.root)}
    assert "is not a project" in omni.fails("undo", "--files", "--yes", env=at_home)
    assert quick_repo.read("a.txt") == "new\n"


def test_a_directory_that_git_ignores_captures_nothing_around_it(omni, quick_repo):
    quick_repo.write({".gitignore": "scratch/\n", "scratch/notes": "mine"})
    omni("send", "hello", cwd=quick_repo.root / "scratch")
    assert [*omni.home.glob("snapshots/*")] == []


@pytest.mark.slow
def test_every_turn_has_its_snapshot_while_a_log_grows(omni, repo, monkeypatch):
    answer = omni.model._answer
    monkeypatch.setattr(omni.model, "_answer", lambda *call: time.sleep(0.5) or answer(*call))
    grow = "while :; do echo line >> server.log; sleep 0.01; done"
    writer = subprocess.Popen(["sh", "-c", grow], cwd=repo.root, env=repo.env)
    try:
        omni("new", *ALL)
        said = [omni.run("send", f"RUN touch file{number}").stderr for number in range(4)]
    finally:
        writer.kill()
        writer.wait()
    assert all(f"file{number} (added)" in text for number, text in enumerate(said))


def test_a_prompt_waits_for_a_slow_snapshot_and_says_so(omni, quick_repo, hold_git):
    gate, _ = hold_git("ls-files")
    gate.touch()
    sending = omni.start("send", *ALL, "RUN echo agent > a.txt")
    assert any("waiting for a snapshot" in line for line in sending.stderr)
    assert quick_repo.git("status", "--short") == ""
    gate.unlink()
    assert sending.wait(PATIENCE) == 0
    omni("undo", "--files", "--yes")
    assert quick_repo.git("status", "--short") == ""


def test_ctrl_c_ends_the_wait_for_a_snapshot(omni, quick_repo, hold_git):
    gate, waiting = hold_git("ls-files")
    gate.touch()
    sending = omni.start("send", *ALL, "RUN echo agent > a.txt")
    eventually(waiting.exists)
    sending.send_signal(signal.SIGINT)
    assert sending.wait(PATIENCE) == 130
    assert omni.status() == "stopped"
    assert quick_repo.git("status", "--short") == ""


@pytest.mark.slow
def test_clean_up_gives_way_to_a_turn(omni, quick_repo, hold_git):
    gate, waiting = hold_git("repack")
    gate.touch()
    staying = omni.json("send", *ALL, "RUN touch one")["session"]
    omni("rm", omni.json("send", "--new", *ALL, "RUN touch two")["session"], "--yes")
    eventually(waiting.exists, "the clean-up to begin")
    assert "three (added)" in omni.run("send", "-s", staying, "RUN touch three").stderr


def test_a_turn_that_deletes_ignored_files_says_so(omni, quick_repo):
    quick_repo.write({".git/info/exclude": "out/\n", ".env": "KEY", "out/a/1": "1", "out/a/2": "2"})
    said = omni.run("send", *ALL, "RUN rm .env out/a/1").stderr
    assert re.search(r"in no snapshot.*: \.env, out/a/1\n", said)
