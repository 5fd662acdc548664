"""Sessions that go between omni and the real programs, through those programs' own resume."""

import shlex
import subprocess

import pytest

from omni_daemon.engines.registry import adapter_for
from tests.support.omni import PATIENCE

# For each engine, the words before and after the arguments that resume a session.
ONE_TURN = {
    "claude": (["--print", "--allowedTools=Bash", "--model=sonnet"], []),
    "codex": (["exec", "--skip-git-repo-check", "--sandbox=danger-full-access"], ["-"]),
    "gemini": (["--approval-mode=yolo", "--model=gemini-3-flash-preview"], []),
    "opencode": (["run", "--auto"], []),
    "pi": (["--print"], []),
}
slow = pytest.mark.slow


def turn(omni, command, prompt):
    """Runs one turn in the engine's own program, and returns what the model got."""
    engine, *resume = shlex.split(command)
    before, after = ONE_TURN[engine]
    done = subprocess.run(
        [omni.sealed.bin / engine, *before, *resume, *after],
        input=prompt,
        env=omni.sealed.env | {"PWD": str(omni.project)},
        cwd=omni.project,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert not omni.model.refusals
    return omni.model.last


def rescue(omni, *words):
    """Returns the command that it says to go on with."""
    said = omni.run("edit-history", "--native", *words).stderr
    return said.splitlines()[-1].removeprefix("Go on with: ")


@pytest.mark.parametrize(
    ("engine", "resume"),
    [
        ("claude", "claude -c"),
        ("codex", "codex resume --last"),
        pytest.param("opencode", "opencode -c", marks=slow),
        pytest.param("pi", "pi -c", marks=slow),
    ],
)
def test_a_rescued_session_goes_on_in_the_engine_and_comes_back_twice(omni, engine, resume):
    turn(omni, engine, "RUN seq 7001 7900")
    [original] = adapter_for(engine).session_files(omni.sealed.env)
    held = original.read_bytes() if original.is_file() else None

    assert rescue(omni, "--trim-over", "100") == resume
    session = omni.transcript().session.id
    there = turn(omni, resume, "second")
    assert "7450" not in there.texts[2]
    omni("import", "--last")
    omni.assert_request_is_context()

    assert rescue(omni, "--replace", "second", "2nd") == resume
    there = turn(omni, resume, "third")
    assert there.texts[-3:] == ["2nd", "echo: 2nd", "third"]
    omni("import", "--all")
    omni.assert_request_is_context()
    assert [each["id"] for each in omni.json("ls")] == [session]
    assert held is None or original.read_bytes() == held
