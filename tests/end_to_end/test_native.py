"""Sessions that go between omni and the real programs, through those programs' own resume."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from omni_daemon.engines.registry import adapter_for
from tests.support.driver import launch_for
from tests.support.first_run import ON_A_TERMINAL, skip_first_run_questions
from tests.support.omni import PATIENCE, eventually
from tests.support.terminal import ENGINE_SCREEN, ENTER, Terminal
from tests.support.transcripts import ClaudeFile

# For each engine, the words before and after the arguments that resume a session.
ONE_TURN = {
    "claude": (["--print", "--allowedTools=Bash"], []),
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
        pytest.param("claude", "claude -c", marks=slow),
        pytest.param("codex", "codex resume --last", marks=slow),
        pytest.param("gemini", "gemini --resume latest", marks=slow),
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
    omni.assert_request_is_context()

    assert rescue(omni, "--replace", "second", "2nd") == resume
    there = turn(omni, resume, "third")
    assert there.texts[-3:] == ["2nd", "echo: 2nd", "third"]
    omni.assert_request_is_context()
    assert omni("import", "--all") == ""
    assert [each["id"] for each in omni.json("ls")] == [session]
    assert held is None or original.read_bytes() == held


def interface(omni, command):
    engine, *words = shlex.split(command)
    env = omni.sealed.env | ON_A_TERMINAL
    return Terminal([omni.sealed.bin / engine, *words], env, omni.project, **ENGINE_SCREEN)


def leave(screen):
    screen.submit(
        "/exit", until=lambda: re.search(r"resume (this session|[0-9a-f-]{36})", screen.text)
    )
    screen.wait()


def say_and_quit(omni, screen, prompt):
    count = len(omni.model.requests)
    screen.submit(prompt, until=lambda: len(omni.model.requests) > count)
    screen.see(f"echo: {prompt}")
    leave(screen)
    return omni.model.last


@pytest.mark.parametrize(
    ("start", "picker", "resume"),
    [
        ("claude --model=sonnet", "claude --resume", "claude -c"),
        pytest.param(
            "codex --model=mine",
            "codex resume --model=mine",
            "codex resume --last --model=mine",
            marks=slow,
        ),
        pytest.param(
            "gemini --model=gemini-3-flash-preview -i",
            "gemini",
            "gemini --resume latest",
            marks=slow,
        ),
    ],
)
def test_the_real_interface_lists_a_rescued_session_and_goes_on_from_it(
    omni, start, picker, resume
):
    skip_first_run_questions(omni.sealed)
    with interface(omni, f"{start} 'broken words'") as screen:
        screen.see("echo: broken words")
        first, adapter = omni.model.last, adapter_for(start.split()[0])
        [original] = eventually(lambda: [*adapter.session_files(omni.sealed.env)])
        eventually(lambda: "echo: broken" in original.read_text())
        said = omni.run("edit-history", "--native", "--replace", "broken", "mended").stderr
        assert "open still" in said and resume not in said
        leave(screen)
    [copy] = set(adapter.session_files(omni.sealed.env)) - {original}
    eventually(lambda: copy.stat().st_mtime > original.stat().st_mtime)

    with interface(omni, picker) as screen:
        if picker == "gemini":
            screen.see("Type your message")
            screen.submit("/resume", until=lambda: "mended words" in screen.text)
        screen.see("mended words")
        screen.type(ENTER)
        screen.see("echo: mended words")
        assert "[Thought" not in screen.text
        there = say_and_quit(omni, screen, "second")
    assert there.texts == ["mended words", "echo: mended words", "second"]
    omni.assert_request_is_context()

    assert rescue(omni, "--drop", "0-1") == resume
    with interface(omni, resume) as screen:
        screen.see("echo: second")
        there = say_and_quit(omni, screen, "third")
    assert there.texts == ["second", "echo: second", "third"]
    assert there.model == first.model or picker == "gemini"  # It never resumes on the same model.
    omni.assert_request_is_context()
    assert len(omni.json("ls")) == 1


@pytest.mark.slow
def test_a_claude_session_goes_on_in_codex_and_its_turns_come_back(omni):
    turn(omni, "codex", "Its databases exist from now on.")
    session = omni("import", ClaudeFile(omni.env, omni.project, "one", "1").path)
    command = omni("export", "--format", "native", "-e", "codex")
    assert turn(omni, "codex resume --last", "two").texts == ["one", "1", "two"]
    assert turn(omni, command, "three").texts[-2:] == ["echo: two", "three"]
    assert omni.texts(session) == ["one", "1", "two", "echo: two", "three", "echo: three"]


@pytest.mark.slow
def test_open_passes_arguments_on_and_can_keep_the_copy(omni):
    omni("import", ClaudeFile(omni.env, omni.project, "one", "1").path)
    opened = omni.run("open", "--keep", "--", "--print", "two")
    assert "echo: two" in opened.stdout and "Took 2 new messages back" in opened.stderr
    command = opened.stderr.splitlines()[-1].split("`")[1]
    assert turn(omni, command, "three").texts == ["one", "1", "two", "echo: two", "three"]
    omni("send", "four")
    assert omni.model.last.texts[-3:] == ["three", "echo: three", "four"]


@slow
def test_a_plan_a_dry_run_and_a_replay_work_on_the_native_session(omni):
    ClaudeFile(omni.env, omni.project, "one", "1", "two", "2")
    omni("edit-history", "--native", "--drop", "0-1", "--dry-run")
    assert len(list(adapter_for("claude").session_files(omni.env))) == 1
    assert "excludes" in omni.fails("edit-history", "--native", "--no-wait", status=2)
    result = omni.json("edit-history", "--native", "--plan", "-", stdin="drop 0-1\nreplay 2\n")
    left = adapter_for("claude").read(Path(result["native"]["file"]))
    assert [message.text for message in left.entries] == ["two", "echo: two"]


def test_the_first_bare_omni_offers_the_directory_s_native_sessions(omni, terminal):
    ClaudeFile(omni.env, omni.project, "Fix the parser", "It is fixed.")
    screen = terminal()
    screen.see("1  Fix the parser  Claude Code")
    screen.see("Type a number")
    screen.type("7", ENTER)
    screen.see("Type a number", times=2)
    screen.type("1", ENTER)
    screen.see("It is fixed.")


@pytest.mark.parametrize(("mode", "flags"), [("ask", []), ("all", ["--approval-mode=yolo"])])
def test_open_leaves_gemini_the_user_s_default_mode(sealed, mode, flags):
    gemini = adapter_for("gemini")
    command = gemini.hand_over(launch_for(gemini, sealed, permissions=mode), []).command
    assert [word for word in command if word.startswith("--approval-mode")] == flags
