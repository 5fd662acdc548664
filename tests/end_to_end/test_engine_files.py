"""What Claude Code saves outside omni's folder: `rm` and `redact` erase it, and nothing else."""

import os
import re
import signal

import pytest

from tests.support.claude import CLAUDE, tool, write_files
from tests.support.driver import drive
from tests.support.erasing import files_holding, fork_of
from tests.support.omni import eventually, is_alive

SECRET = "hunter2-xylophone"
WORKFLOW = f"export const meta = {{name: 'w', description: 'd'}}\nreturn '{SECRET}'"


def oversized(word):
    return f"RUN yes {word} | head -50000"


def start(omni, prompt):
    session = omni("new", "-e", "claude", "--permissions", "all")
    omni("send", session, prompt)
    return session


def leave_it_everywhere(omni):
    background = tool("Bash", command=f"echo {SECRET}", run_in_background=True)
    session = start(omni, f"{oversized(SECRET)} ;; {background}")
    omni("send", session, tool("Workflow", script=WORKFLOW))
    omni("send", session, tool("EnterPlanMode"))
    plan = re.search(r"/[\w/.-]+/plans/[\w-]+\.md", omni.model.last.raw.decode())[0]
    omni("send", session, f"WRITE {plan} {SECRET}")
    folders = {path.parent.name for path in files_holding(omni.sealed.home, SECRET)}
    assert folders >= {"tool-results", "tasks", "scripts", "plans"}
    return session


def test_rm_erases_it_all_after_a_crash_too(omni):
    session = leave_it_everywhere(omni)
    pid = int((omni.home / "daemon.lock").read_text())
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not is_alive(pid), "the daemon to end")
    omni("rm", session, "--yes")
    assert files_holding(omni.sealed.home, SECRET) == []
    assert not list(omni.home.glob("engine-leftovers/*"))


def test_redact_erases_it_and_keeps_the_rest_of_each_file(omni):
    leave_it_everywhere(omni)
    omni("redact", "--yes", stdin=SECRET)
    assert files_holding(omni.sealed.home, SECRET) == []
    (script,) = omni.sealed.home.glob(".claude/projects/*/*/workflows/scripts/*")
    assert script.read_text() == WORKFLOW.replace(SECRET, "[redacted]")


@pytest.mark.slow
def test_rm_spares_what_a_fork_points_at_and_the_users_own_sessions(omni):
    native = {".claude/projects/-a/id/tool-results/b.txt": SECRET, ".claude/plans/a.md": SECRET}
    write_files(omni.sealed.home, native)
    session = start(omni, oversized("shared-output"))
    omni("send", session, oversized(SECRET))
    fork = fork_of(omni, session, 4, "another way")
    omni("rm", session, "--yes")
    assert set(files_holding(omni.sealed.home, SECRET)) == {omni.sealed.home / n for n in native}

    (saved,) = files_holding(omni.sealed.home, "shared-output")
    assert str(saved) in omni.model.last.raw.decode()
    omni("rm", fork, "--yes")
    assert not saved.exists()


async def test_the_transcript_that_claude_begins_under_a_new_id_goes_with_the_engine(model, sealed):
    async with drive(CLAUDE, sealed) as driver:
        for prompt in ("hello", "/clear", SECRET):
            await driver.turn(prompt)
    assert SECRET in model.last.texts
    assert files_holding(sealed.home, SECRET) == []


@pytest.mark.slow
def test_rm_spares_the_output_of_another_session_in_a_linked_folder(omni):
    (omni.sealed.root / "projects").symlink_to(omni.sealed.home)
    omni.env["TMPDIR"] = str(omni.sealed.root / "projects/tmp")
    omni.env["CLAUDE_CONFIG_DIR"] = str(omni.sealed.root / "projects/.claude")
    background = tool("Bash", command=f"echo {SECRET}", run_in_background=True)
    start(omni, f"{oversized(SECRET)} ;; {background}")
    omni("daemon", "stop")
    saved = files_holding(omni.sealed.home, SECRET)
    omni("rm", omni("new"), "--yes")
    assert saved
    assert files_holding(omni.sealed.home, SECRET) == saved
