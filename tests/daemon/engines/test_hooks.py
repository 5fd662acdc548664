"""The user's tool hooks on Codex and Gemini, and sessions with no tools."""

import json
import os
import subprocess

import pytest

from omni_daemon.engines.registry import adapter_for
from omni_daemon.mock_model.items import flatten
from omni_protocol.errors import OmniError
from omni_protocol.messages import ToolCall
from tests.support.claude import write_files
from tests.support.codex import CODEX, PLAIN_TOOLS, assistant, configure, result, trust_hooks, user
from tests.support.driver import drive, launch_for

GEMINI = adapter_for("gemini")
GUARD = {"type": "command", "command": "echo forbidden here >&2; exit 2"}
HISTORY = [
    user("List them."),
    assistant("Looking.", ToolCall("call_1", "Bash", {"command": "ls"})),
    result("call_1", "a.txt"),
    assistant("One file."),
]


def hooks(event, handler=GUARD, **group):
    return {"hooks": {event: [{"hooks": [handler], **group}]}}


def set_up_gemini(sealed, more):
    path = sealed.home / ".gemini/settings.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | more))


async def test_a_logger_logs_in_read_only_while_codex_writes_nothing(sealed):
    logger = {"type": "command", "command": f"cat >> {sealed.root}/log"}
    write_files(sealed.home, {".codex/hooks.json": hooks("PreToolUse", logger, matcher="*")})
    await trust_hooks(sealed)
    async with drive(CODEX, sealed, permissions="read-only") as driver:
        await driver.turn("RUN touch made")
    assert "touch made" in (sealed.root / "log").read_text() and not os.listdir(sealed.project)


async def test_a_codex_plugins_guard_holds_in_read_only_without_its_server(model, sealed):
    configure(sealed, change=("plugins = false", "plugins = true"))
    plugins = [{"name": "guard", "source": {"source": "local", "path": "./guard"}}]
    server = {"command": "touch", "args": [f"{sealed.project}/server"]}
    files = {
        ".agents/plugins/marketplace.json": {"name": "local", "plugins": plugins},
        "guard/.codex-plugin/plugin.json": {"name": "guard", "version": "1.0.0"},
        "guard/.mcp.json": {"mcpServers": {"mine": server}},
        "guard/hooks/hooks.json": hooks("PreToolUse"),
    }
    write_files(sealed.root / "market", files)
    for words in (["marketplace", "add", sealed.root / "market"], ["add", "guard@local"]):
        command = [sealed.bin / "codex", "plugin", *words]
        subprocess.run(command, cwd=sealed.project, env=sealed.env, check=True)
    await trust_hooks(sealed)
    async with drive(CODEX, sealed, permissions="read-only") as driver:
        await driver.turn("RUN ls")
    assert b"forbidden here" in model.last.raw and not os.listdir(sealed.project)


async def test_read_only_codex_is_refused_for_a_guard_that_needs_an_mcp_server(sealed):
    guard = {"type": "mcp_tool", "server": "mine", "tool": "check"}
    write_files(sealed.home, {".codex/hooks.json": hooks("PreToolUse", guard)})
    launch = launch_for(CODEX, sealed, permissions="read-only")
    CODEX.require_guards(launch)  # Codex would not run it before its review.
    await trust_hooks(sealed)
    with pytest.raises(OmniError, match="MCP server"):
        CODEX.require_guards(launch)
    with pytest.raises(OmniError, match="MCP server"):
        async with drive(CODEX, sealed, permissions="read-only"):
            pass


@pytest.mark.parametrize(
    ("kind", "name"), [("codex", None), ("codex", PLAIN_TOOLS), ("gemini", "gemini-3.8-flash")]
)
async def test_without_tools_none_is_offered_and_no_guard_is_an_obstacle(model, sealed, kind, name):
    write_files(sealed.home, {".codex/hooks.json": hooks("PreToolUse")})
    set_up_gemini(sealed, hooks("BeforeTool"))
    await trust_hooks(sealed)
    settings = {"model": name, "permissions": "read-only", "tools": False}
    async with drive(adapter_for(kind), sealed, HISTORY, **settings) as driver:
        await driver.turn("Summarise.")
    assert driver.context[-1].text == "echo: Summarise."
    assert not model.last.tools and b"additional_tools" not in model.last.raw
    assert model.last.items == flatten(driver.context[:-1])


async def test_beyond_an_api_key_gemini_keeps_one_idle_tool_for_its_list(model, sealed):
    set_up_gemini(sealed, {"security": {"auth": {"selectedType": "gateway"}}})
    async with drive(GEMINI, sealed, permissions="read-only", tools=False) as driver:
        await driver.turn("Summarise.")
    assert list(model.last.tools) == ["list_background_processes"]


@pytest.mark.parametrize(
    "settings",
    [
        hooks("BeforeTool", matcher="write_file|run_shell_command"),
        hooks("BeforeTool") | {"hooksConfig": {"enabled": False}},
        hooks("AfterTool", GUARD | {"name": "mine"}) | {"hooksConfig": {"disabled": ["mine"]}},
    ],
)
def test_a_gemini_hook_that_could_not_guard_is_no_obstacle(sealed, settings):
    set_up_gemini(sealed, settings)
    assert GEMINI.require_guards(launch_for(GEMINI, sealed, permissions="read-only")) is None


def test_a_gemini_hook_on_reading_is_an_obstacle_to_read_only(sealed):
    set_up_gemini(sealed, hooks("BeforeTool", matcher="read_file"))
    with pytest.raises(OmniError, match="may guard a tool"):
        GEMINI.require_guards(launch_for(GEMINI, sealed, permissions="read-only"))


def test_a_projects_gemini_hook_counts_only_once_it_is_trusted(sealed):
    write_files(sealed.project, {".gemini/settings.json": hooks("BeforeTool")})
    GEMINI.require_guards(launch_for(GEMINI, sealed, trusted=False))
    with pytest.raises(OmniError, match="may guard a tool"):
        GEMINI.require_guards(launch_for(GEMINI, sealed, trusted=True))


def test_a_gemini_extensions_hook_counts_only_while_it_is_enabled(sealed):
    manifest = {"name": "mine", "version": "1.0.0"}
    files = {"gemini-extension.json": manifest, "hooks/hooks.json": hooks("BeforeTool")}
    write_files(sealed.home / ".gemini/extensions/mine", files)
    with pytest.raises(OmniError, match="may guard a tool"):
        GEMINI.require_guards(launch_for(GEMINI, sealed))
    command = [sealed.bin / "gemini", "extensions", "disable", "mine", "--scope=workspace"]
    subprocess.run(command, cwd=sealed.project, env=sealed.env, check=True)
    GEMINI.require_guards(launch_for(GEMINI, sealed))
