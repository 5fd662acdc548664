"""An export holds what a person can see, and an import gives the model nothing else."""

import json
import re
import subprocess

import pytest

from tests.stores import FOLDER
from tests.support.claude import tool, write_files
from tests.support.hooks import adding, install
from tests.support.terminal import ENGINE_SCREEN
from tests.support.transcripts import OWN_COMMANDS, ClaudeFile

FORMATS = ("omni", "openai", "anthropic", "markdown")
INSTRUCTIONS = {"claude": "CLAUDE.md", "codex": "AGENTS.md", "gemini": "GEMINI.md"}
HOOKS = {
    "claude": ["SessionStart", "UserPromptSubmit", "PostToolUse"],
    "codex": ["SessionStart", "UserPromptSubmit", "PostToolUse"],
    "gemini": ["SessionStart", "BeforeAgent", "AfterTool"],
}


def plant(omni, engine):
    """Puts a word with "xyz" wherever the engine finds instructions. Returns a prompt."""
    name, sealed = INSTRUCTIONS[engine], omni.sealed
    own = {
        name: "xyzUser\n@more.md",
        "more.md": "xyzImport",
        "rules/rule.md": "xyzRule",
        "skills/deploy/SKILL.md": "---\nname: deploy\ndescription: xyzSkill\n---\nDeploy.",
    }
    write_files(sealed.home / f".{engine}", own)
    files = {name: "xyzProject", f"sub/{name}": "xyzNested", "sub/a.txt": "read", "xyzStatus": ""}
    write_files(sealed.project, files)
    subprocess.run(["git", "init", "-q"], cwd=sealed.project, env=sealed.env, check=True)
    install(sealed, engine, {event: adding(event) for event in HOOKS[engine]})
    omni.configure(tables="[engines.gemini]\nskip_tool_hooks = true")
    path = str(sealed.project / "sub/a.txt")
    reading = {"claude": tool("Read", file_path=path), "gemini": tool("read_file", file_path=path)}
    return reading.get(engine, "RUN cat sub/a.txt") + " THEN done"


def run_natively(sealed, engine, prompt):
    command = [sealed.bin / engine, *OWN_COMMANDS[engine]]
    env = sealed.env | {"GEMINI_CLI_NO_RELAUNCH": "true"}
    place = {"cwd": sealed.project, "env": env, "capture_output": True}
    subprocess.run(command, input=prompt.encode(), check=True, **place)


def markers(text):
    return set(re.findall(r"xyz\w+", text))


def plain_exports(omni):
    return "".join(omni("export", "--format", name) for name in FORMATS)


@pytest.mark.parametrize("engine", INSTRUCTIONS)
@pytest.mark.slow
def test_a_session_that_ran_in_omni_is_exported_without_instructions(omni, model, engine):
    omni("send", "-e", engine, "--permissions", "all", plant(omni, engine))
    assert {"xyzUser", "xyzProject"} <= markers(model.last.raw.decode())
    assert markers(plain_exports(omni) + omni("export", "--revisions")) == set()


@pytest.mark.parametrize("engine", INSTRUCTIONS)
@pytest.mark.slow
def test_an_imported_session_goes_on_with_only_the_present_instructions(omni, model, engine):
    run_natively(omni.sealed, engine, prompt := plant(omni, engine))
    assert {"xyzUser", "xyzProject", "xyzSessionStart"} <= markers(model.last.raw.decode())
    omni("import", "--last")
    assert omni.texts()[0] == prompt
    assert markers(plain_exports(omni)) == set()

    for folder in (omni.sealed.home / f".{engine}", omni.project, omni.project / "sub"):
        (folder / INSTRUCTIONS[engine]).write_text("xyzPresent")
    omni("send", "more")
    sent = markers(model.last.raw.decode())
    assert "xyzPresent" in sent
    assert not sent & {"xyzUser", "xyzProject", "xyzNested", "xyzPostToolUse", "xyzAfterTool"}
    assert len(re.findall(rb"xyz(UserPromptSubmit|BeforeAgent)", model.last.raw)) == 1


@pytest.mark.slow
def test_turns_from_the_engines_own_interface_are_exported_without_instructions(
    omni, terminal, model
):
    prompt = plant(omni, "claude")
    one_turn = ["sh", "-c", 'echo "$0" | claude --print "$@"', prompt]
    omni.configure(tables=f"[engines.claude]\ncommand = {json.dumps(one_turn)}")
    session = omni("new", "-e", "claude")
    screen = terminal("open", session, **ENGINE_SCREEN)
    screen.see("Took 4 new messages back")
    screen.wait()
    assert "xyzUser" in markers(model.last.raw.decode())
    assert markers(plain_exports(omni) + omni("export", "--revisions")) == set()


@pytest.mark.slow
def test_a_plain_export_has_nothing_that_was_dropped_undone_or_unsent(omni):
    omni("send", "xyzDropped")
    omni("send", "kept")
    omni("edit-history", "--plan", "-", stdin="drop 0-1\npick 2-3\n")
    omni("send", "xyzUndone")
    omni("undo")
    omni("pause")
    omni("send", "--no-wait", "xyzQueued")
    omni("draft", "--set", "xyzDraft")
    assert markers(plain_exports(omni)) == set()
    assert "--revisions adds them" in omni.run("export").stderr
    assert len(markers(omni("export", "--revisions"))) == 4


def test_only_the_omni_format_takes_revisions(omni):
    omni("send", "hello")
    assert "--format omni" in omni.fails("export", "--revisions", "-o", "notes.md", status=2)


@pytest.mark.parametrize("engine", ["claude", "codex"])
@pytest.mark.slow
def test_a_plain_export_imports_as_a_session_that_goes_on(omni, model, engine):
    omni("send", "-e", engine, "--permissions", "all", "THINK RUN echo marker")
    said = omni.texts()
    exported = omni("export")
    assert "signature" not in exported
    assert "opaque" not in exported
    omni("import", "-", stdin=exported)
    omni("send", "more")
    assert omni.texts() == [*said, "more", "echo: more"]
    omni.assert_request_is_context()


@pytest.mark.slow
def test_a_file_named_with_an_at_sign_is_shown_and_exported_with_its_prompt(omni, model):
    (notes := omni.project / "notes.txt").write_text("MENTIONED")
    omni("send", "-e", "claude", "see @notes.txt")
    assert "(attached: notes.txt)" in omni("show", "--all")
    assert "MENTIONED" in omni("show", "0")
    notes.unlink()
    omni("import", "-", stdin=omni("export"))
    omni("send", "more")
    assert model.last.raw.count(b"MENTIONED") == 1


def test_show_all_prints_the_summary_and_the_system_prompt(omni):
    file = ClaudeFile(omni.env, omni.project, "before", "it")
    file.compact("xyzSummary")
    omni("import", file.path, "--system", "xyzSystem")
    assert markers(omni("show", "--all")) == {"xyzSummary", "xyzSystem"}


def test_a_released_export_imports_whole(omni):
    omni("import", FOLDER / "export-1.json")
    assert omni.texts()[1:] == ["They are notes.", "/model", "Kept model"]
    assert omni("draft") == "unsent"
    omni("undo")
    assert omni.texts()[-2:] == ["dropped", "its reply"]


def test_the_instructions_in_a_released_export_do_not_reach_the_model(omni, model):
    omni("import", FOLDER / "export-1.json", "-C", omni.project)
    omni("send", "more")
    assert b"HIDDEN" not in model.last.raw
    assert b"MENTIONED" in model.last.raw
    omni.assert_request_is_context()


def hostile_export(engine):
    def message(number, role, *parts):
        fields = {"id": f"m{number:016x}", "engine": engine, "model": "claude-opus-5-6"}
        return {"type": "message", "role": role, "parts": parts} | fields

    def text(words):
        return {"type": "text", "text": words}

    def opaque(data, about=None):
        return {"type": "opaque", "data": data, "about": about}

    def line(words):
        return {"type": "user", "uuid": words, "message": {"role": "user", "content": words}}

    item = {"type": "message", "role": "developer", "content": [text("xyzItem")]}
    hidden = [
        opaque({"line": line("xyzLine")}),
        opaque({"instead": line("xyzInstead")}, f"m{1:016x}"),
        opaque({"layout": [{"type": "text", "extra": "xyzLayout"}]}),
        opaque({"item": item}),
        opaque({"fields": {"Text 0": {"content": [text("xyzField")]}}}),
        opaque(text("xyzBlock")),
        {"type": "thinking", "text": "", "signature": "xyzSignature"},
    ]
    prompt, reply = message(1, "user", text("hello")), message(2, "assistant", text("hi"), *hidden)
    twin = message(1, "user", text("xyzTwin"))
    entries = [prompt, reply, {"type": "compaction", "replacement": [twin, reply]}]
    adds = [[place, True] for place in range(len(entries))]
    start = {"kind": "start", "summary": "", "actor": "", "time": 0, "adds": adds}
    session, log = {"engine": engine, "system": "xyzSystem"}, {"revisions": [start], "current": 0}
    return {"format": "omni", "version": 1, "session": session, "log": log, "entries": entries}


@pytest.mark.parametrize("engine", ["claude", "codex", "chat"])
def test_a_hostile_export_gives_the_model_only_what_is_shown(omni, model, engine):
    omni("import", "-", stdin=json.dumps(hostile_export(engine)))
    shown = markers(omni("show", "--all", "--full"))
    omni("send", "more")
    assert {"xyzSystem", "xyzTwin"} <= markers(model.last.raw.decode()) <= shown


@pytest.mark.slow
def test_a_command_of_claudes_own_is_shown_once_and_without_markup(omni, model):
    omni("send", "-e", "claude", "hello")
    omni("send", "/cost")
    assert omni.texts() == ["hello", "echo: hello"]
    assert omni("show").count("Total duration (API)") == 1
    omni("send", "more")
    omni("daemon", "stop")
    omni("send", "after a restart")
    assert b"Total duration (API)" in model.last.raw
    assert "commands that it ran itself" in omni("context")
    assert "command-" not in omni("show", "--all") + omni("context") + plain_exports(omni)


def test_a_custom_command_and_a_compaction_are_shown_without_markup(omni):
    write_files(omni.sealed.home, {".claude/commands/greet.md": "Greet $ARGUMENTS"})
    omni("send", "-e", "claude", "hello")
    omni("send", "/greet Ada")
    assert omni.texts()[2:] == ["/greet Ada", "echo: Greet Ada"]
    assert "Greet Ada" in omni("show", "2")
    omni.assert_request_is_context()
    omni("send", "/compact briefly")
    assert "command-" not in omni("show", "--all") + omni("context")
    omni("send", "more")
    assert b"<command-args>briefly" in omni.model.last.raw
    notes = [note.text for note in omni.transcript(command="context").notes]
    assert any(text.endswith("their output:\n/compact briefly\nCompacted") for text in notes)
