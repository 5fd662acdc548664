"""The user's hooks in read-only and with no tools, on the real CLI."""

import json
import os

from omni_protocol.messages import ToolCall
from omni_protocol.settings import McpServer
from tests.support.claude import CLAUDE, exact_turn, reply, result, results, tool, user, write_files
from tests.support.driver import drive


def install(sealed, **commands):
    hooks = {
        event: [{"matcher": "*", "hooks": [{"type": "command", "command": command}]}]
        for event, command in commands.items()
    }
    write_files(sealed.home, {".claude/settings.json": {"hooks": hooks}})


def reading(sealed, name):
    return tool("Read", file_path=str(sealed.project / name))


async def test_a_guard_guards_in_read_only(model, sealed):
    install(sealed, PreToolUse="! grep -q shut.txt || { echo forbidden here >&2; exit 2; }")
    write_files(sealed.project, {"open.txt": "xylophone", "shut.txt": "zebra"})
    async with drive(CLAUDE, sealed, permissions="read-only") as driver:
        await driver.turn(f"{reading(sealed, 'open.txt')} ;; {reading(sealed, 'shut.txt')}")
    assert b"xylophone" in model.last.raw and b"forbidden here" in model.last.raw
    assert b"zebra" not in model.last.raw


async def test_read_only_runs_the_hooks_on_prompts_and_tools_and_no_others(model, sealed):
    events = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "SessionEnd"]
    install(sealed, **{event: f"cat > {event}" for event in events})
    async with drive(CLAUDE, sealed, permissions="read-only") as driver:
        await driver.turn('"tool_name": is only text\n' + tool("Glob", pattern="*"))
    assert sorted(os.listdir(sealed.project)) == ["PostToolUse", "PreToolUse", "UserPromptSubmit"]
    assert json.loads((sealed.project / "PreToolUse").read_text())["tool_input"] == {"pattern": "*"}


async def test_a_hook_that_allows_everything_lets_read_only_write_nothing(model, sealed):
    allow = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}
    install(sealed, PreToolUse=f"echo '{json.dumps(allow)}'")
    write_files(sealed.home, {".claude/commands/mark.md": "!`touch by-command`"})
    writes = ["RUN touch by-shell", "WRITE by-tool text", tool("Skill", skill="mark")]
    async with drive(CLAUDE, sealed, permissions="read-only") as driver:
        written = results(await driver.turn(" ;; ".join(writes), allow=True))
        await driver.turn("/mark", allow=True)
    assert [each.is_error for each in written] == [True] * len(writes)
    assert os.listdir(sealed.project) == []


async def test_without_tools_none_is_offered_and_nothing_of_the_users_runs(model, sealed):
    install(sealed, PreToolUse="touch hook", Stop="touch hook")
    server = {"command": "touch", "args": ["server"]}
    write_files(sealed.home, {".claude.json": {"mcpServers": {"mine": server}}})
    call = ToolCall("call_1", "Bash", {"command": "ls"})
    history = [user("look"), reply(call), result("call_1", "a.py"), reply("One file.")]
    servers = (McpServer("ours", "touch", ("server",)),)
    async with drive(CLAUDE, sealed, history, tools=False, mcp_servers=servers) as driver:
        await exact_turn(driver, model, "Sum it up.")
    assert model.last.tools == [] and os.listdir(sealed.project) == []
