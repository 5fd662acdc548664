"""The user's hooks: what they tell the model shows in `omni context`, and their guards hold."""

import json
import os
import re

import pytest

from omni_daemon.engines.common.hook_notes import hook_notes
from tests.support.claude import write_files
from tests.support.hooks import adding, install

TOOL_EVENTS = ["PreToolUse", "PostToolUse"]
EVENTS = {
    "claude": ["SessionStart", "UserPromptSubmit", *TOOL_EVENTS],
    "codex": ["SessionStart", "UserPromptSubmit", *TOOL_EVENTS],
    "gemini": ["BeforeAgent"],
}


def words_that_both_have(omni):
    omni.assert_request_is_context()
    sent = set(re.findall(r"xyz(\w+)", omni.model.last.raw.decode()))
    assert set(re.findall(r"※ A hook added this: .*?xyz(\w+)", omni("context"))) == sent
    return sent


@pytest.mark.parametrize("engine", EVENTS)
@pytest.mark.slow
def test_context_quotes_what_hooks_gave_the_model_for_as_long_as_it_has_it(omni, engine):
    install(omni.sealed, engine, {event: adding(event) for event in EVENTS[engine]})
    omni("send", "-e", engine, "--permissions", "all", "RUN true")
    assert words_that_both_have(omni) == set(EVENTS[engine])

    omni("daemon", "stop")
    assert "A hook added" in omni("context")
    omni("send", "again")
    assert ("PostToolUse" in words_that_both_have(omni)) == (engine != "gemini")
    prompts_with_it = len(re.findall(rb"xyz(UserPromptSubmit|BeforeAgent)", omni.model.last.raw))
    assert prompts_with_it == 2

    omni("send", "/clear")
    assert "A hook added" not in omni("context")


def test_plain_output_counts_only_where_claude_passes_it_on(omni):
    commands = {event: f"echo xyz{event}" for event in EVENTS["claude"]}
    commands["PostToolUse"] += " >&2; exit 2"
    install(omni.sealed, "claude", commands)
    omni("send", "-e", "claude", "--permissions", "all", "RUN true")
    assert words_that_both_have(omni) == set(commands) - {"PreToolUse"}


def test_the_last_five_texts_are_quoted_and_the_rest_counted():
    first, *quoted = hook_notes("aabcdefg")
    assert "2 more" in first
    assert [note[-1] for note in quoted] == list("cdefg")


GUARD = "echo forbidden here >&2; exit 2"


@pytest.mark.parametrize("engine", ["claude", "codex"])
def test_a_guard_stops_a_tool_even_when_all_is_allowed(omni, engine):
    install(omni.sealed, engine, {"PreToolUse": GUARD})
    omni("send", "-e", engine, "--permissions", "all", "RUN touch made")
    assert b"forbidden here" in omni.model.last.raw
    assert not (omni.project / "made").exists()


def test_a_guard_stops_codex_from_reading_in_an_aside(omni, model):
    install(omni.sealed, "codex", {"PreToolUse": GUARD}, matcher="Bash")
    (omni.project / ".env").write_text("zebra")
    omni("send", "-e", "codex", "hello")
    assert "forbidden here" in omni("ask", "RUN cat .env")
    assert b"zebra" not in model.last.raw


@pytest.mark.parametrize("engine", ["claude", "codex"])
def test_a_deny_rule_holds_in_read_only(omni, model, engine):
    write_files(omni.project, {"open.txt": "xylophone", "shut.txt": "zebra"})
    rules = {
        ".claude/settings.json": {"permissions": {"deny": ["Read(shut.txt)"]}},
        ".codex/rules/mine.rules": 'prefix_rule(pattern=["cat", "shut.txt"], decision="forbidden")',
    }
    write_files(omni.sealed.home, rules)
    omni("new", "-e", engine, "--permissions", "read-only")
    for name in ("open.txt", "shut.txt"):
        reading = f"TOOL Read {json.dumps({'file_path': str(omni.project / name)})}"
        omni("send", reading if engine == "claude" else f"RUN cat {name}")
    assert b"xylophone" in model.last.raw
    assert b"zebra" not in model.last.raw


@pytest.mark.parametrize("engine", ["claude", "gemini"])
def test_a_projects_settings_that_never_end_do_not_hang_the_daemon(omni, engine):
    (omni.project / f".{engine}").mkdir()
    os.mkfifo(omni.project / f".{engine}/settings.json")
    omni.configure(tables=f'[engines.{engine}]\ncommand = ["sh", "-c", "exit 7"]')
    said = omni.fails("send", "--trust", "-e", engine, "--permissions", "read-only", "hello")
    assert "status 7" in said


@pytest.mark.parametrize("engine", ["claude", "codex"])
def test_a_guard_on_writing_is_no_obstacle_to_read_only(omni, engine):
    install(omni.sealed, engine, {"PreToolUse": GUARD}, matcher="Edit|Write|mcp__.*")
    assert omni("send", "-e", engine, "--permissions", "read-only", "hello") == "echo: hello"


@pytest.mark.slow
def test_gemini_is_refused_rather_than_run_without_its_guards(omni, model):
    others = {event: adding(event) for event in ("SessionStart", "AfterTool")}
    install(omni.sealed, "gemini", {"BeforeTool": GUARD, **others})
    said = omni.fails("send", "-e", "gemini", "--permissions", "all", "RUN touch made")
    assert ".gemini/settings.json" in said
    assert "skip_tool_hooks" in said
    assert not model.requests

    # If this file is no longer made, Gemini has learnt to run them, and the refusal can go.
    omni.configure(tables="[engines.gemini]\nskip_tool_hooks = true")
    omni("retry")
    assert (omni.project / "made").exists()
    assert not any(f"xyz{event}".encode() in model.last.raw for event in others)

    (policies := omni.sealed.home / ".gemini/policies").mkdir()
    (policies / "mine.toml").write_text(
        '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "touch"\n'
        'decision = "deny"\npriority = 500'
    )
    omni("send", "--new", "-e", "gemini", "--permissions", "all", "RUN touch denied")
    assert "policy" in model.last.items[-1].content
    assert not (omni.project / "denied").exists()


@pytest.mark.parametrize(
    "name", ["home/.gemini/extensions/mine/hooks/hooks.json", "project/.gemini/settings.json"]
)
def test_geminis_tool_hooks_are_found_in_extensions_and_projects(omni, name):
    (path := omni.sealed.root / name).parent.mkdir(parents=True)
    path.write_text('{"hooks": {"BeforeTool": [ ], "AfterTool": // hides keys\r\n [{}]}}')
    assert str(path) in omni.fails("send", "-e", "gemini", "hello")
