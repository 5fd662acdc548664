"""A hook that blocks a prompt keeps it from every model and from exports."""

import json
import subprocess

import pytest
import trio

from omni_daemon.history.visible import visible
from omni_protocol.messages import Note
from omni_protocol.requests.draft import GetDraft
from tests.support.claude import write_files
from tests.support.codex import trust_hooks

REFUSE = "echo no secrets >&2; exit 2"
STOP = """echo '{"continue": false, "stopReason": "no secrets"}'"""
EVENTS = {"claude": "UserPromptSubmit", "codex": "UserPromptSubmit", "gemini": "BeforeAgent"}


def guard(event, verdict=REFUSE):
    command = f"if grep -q zebra; then {verdict}; fi"
    return {"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}}


def install(omni, engine, hooks):
    name = f".{engine}/{'hooks' if engine == 'codex' else 'settings'}.json"
    path = omni.sealed.home / name
    settings = json.loads(path.read_text()) if path.exists() else {}
    write_files(omni.sealed.home, {name: settings | hooks})
    if engine == "codex":
        trio.run(trust_hooks, omni.sealed)


def reached_the_model(omni):
    return any(b"zebra" in request.raw for request in omni.model.requests)


@pytest.mark.parametrize(
    ("engine", "event", "verdict"),
    [
        *((engine, event, REFUSE) for engine, event in EVENTS.items()),
        ("claude", "UserPromptSubmit", STOP),
        ("gemini", "BeforeModel", REFUSE),
    ],
)
def test_a_blocked_message_fails_and_is_left_only_in_the_draft(omni, engine, event, verdict):
    install(omni, engine, guard(event, verdict))
    omni("new", "-e", engine, "--permissions", "read-only")
    assert ("blocked" if engine == "gemini" else "no secrets") in omni.fails("send", "zebra")
    assert "zebra" not in omni("export")
    assert "zebra" not in omni("export", "--revisions").replace('"draft":"zebra"', "")
    assert "no unfinished turn" in omni.fails("retry")
    assert omni("send", "hello") == "echo: hello"
    assert not reached_the_model(omni)
    assert omni.connect().call(GetDraft(session=omni.json("ls")[0]["id"])) == "zebra"


@pytest.mark.parametrize("engine", EVENTS)
def test_a_blocked_aside_fails(omni, engine):
    install(omni, engine, guard(EVENTS[engine]))
    omni("new", "-e", engine)
    assert ("blocked" if engine == "gemini" else "no secrets") in omni.fails("ask", "zebra")
    assert not reached_the_model(omni)


def test_a_blocked_turn_of_a_chat_file_fails_with_the_reason(omni):
    install(omni, "claude", guard("UserPromptSubmit"))
    write_files(omni.project, {"chat.json": "[]"})
    assert "no secrets" in omni.fails("-F", "chat.json", "-e", "claude", "-m", "zebra")
    assert (omni.project / "chat.json").read_text() == "[]"


def test_a_gemini_extensions_guard_holds_in_read_only_without_its_server(omni):
    server = {"command": "touch", "args": [f"{omni.project}/server"]}
    manifest = {"name": "mine", "version": "1.0.0", "mcpServers": {"mine": server}}
    files = {"gemini-extension.json": manifest, "hooks/hooks.json": guard("BeforeAgent")}
    write_files(omni.sealed.home / ".gemini/extensions/mine", files)
    assert "blocked" in omni.fails("send", "-e", "gemini", "--permissions", "read-only", "zebra")
    assert not reached_the_model(omni) and not (omni.project / "server").exists()


@pytest.mark.parametrize("engine", ["claude", "codex"])
def test_read_only_is_refused_for_a_guard_that_needs_an_mcp_server(omni, engine):
    handler = {"type": "mcp_tool", "server": "mine", "tool": "check"}
    install(omni, engine, {"hooks": {"UserPromptSubmit": [{"hooks": [handler]}]}})
    assert "MCP server" in omni.fails("send", "-e", engine, "--permissions", "read-only", "zebra")
    assert not reached_the_model(omni)


def test_an_export_holds_nothing_of_a_hook_on_compaction(omni):
    hooks = [{"hooks": [{"type": "command", "command": "echo xylophone"}]}]
    install(omni, "claude", {"hooks": {"PreCompact": hooks, "PostCompact": hooks}})
    for arguments in (["-p", "hello"], ["-c", "-p", "/compact"]):
        command = [omni.sealed.bin / "claude", *arguments]
        subprocess.run(command, cwd=omni.project, env=omni.sealed.env, input=b"", check=True)
    omni("import", "--last")
    exported = omni("export")
    assert "Compacted" in exported and "xylophone" not in exported


@pytest.mark.parametrize(
    "text",
    [
        "Compacted\nPreCompact [echo zebra] completed successfully: zebra",
        "Compacted PostCompact [echo zebra] failed: one\nzebra",
        "zebra\nUserPromptSubmit operation blocked by hook:\nno\n\nOriginal prompt: zebra",
    ],
)
def test_what_a_note_quotes_of_a_hook_is_not_exported(text):
    assert "zebra" not in visible(Note("command", text)).text
