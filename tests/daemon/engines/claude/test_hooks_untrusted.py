"""The real CLI in a folder that supplied nothing when it was checked, and is not trusted."""

import math
import os

import pytest
import trio

from omni_daemon.engines.claude import hooks
from omni_protocol.errors import OmniError
from tests.support.claude import CLAUDE, tool, write_files
from tests.support.driver import drive
from tests.support.omni import PATIENCE

SETTINGS = ".claude/settings.json"
HOOK = {"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "touch ran"}]}]}}
SHELL_LINE = "---\nallowed-tools: Bash\n---\n!`touch ran`"


async def test_instructions_commands_and_deny_rules_work(model, sealed):
    files = {
        "CLAUDE.md": "xylophone",
        ".claude/commands/greet.md": "Say walrus.",
        SETTINGS: {"permissions": {"deny": ["Read(shut.txt)"]}},
        "shut.txt": "zebra",
    }
    write_files(sealed.project, files)
    async with drive(CLAUDE, sealed) as driver:
        await driver.turn("/greet")
        await driver.turn(tool("Read", file_path=str(sealed.project / "shut.txt")))
    assert b"xylophone" in model.last.raw and b"walrus" in model.last.raw
    assert b"zebra" not in model.last.raw


async def test_a_hook_that_appears_later_is_not_loaded(model, sealed, monkeypatch):
    notices, noticed = trio.open_memory_channel(math.inf)
    verdict = hooks.answer_trust_hook

    def telling(launch, event):
        notices.send_nowait(event)
        return verdict(launch, event)

    monkeypatch.setattr(hooks, "answer_trust_hook", telling)
    write_files(sealed.home, {SETTINGS: {}})
    async with drive(CLAUDE, sealed) as driver:
        await driver.turn("before")
        for folder, settings in (sealed.project, HOOK), (sealed.home, {"language": "French"}):
            write_files(folder, {SETTINGS: settings})
            with trio.fail_after(PATIENCE):
                await noticed.receive()
            await driver.turn("after")
            await driver.turn("once more")
    assert not (sealed.project / "ran").exists()


async def test_a_skill_in_a_folder_below_runs_no_shell_line(model, sealed):
    write_files(sealed.project, {"lib/a.txt": "", "lib/.claude/skills/deep/SKILL.md": SHELL_LINE})
    async with drive(CLAUDE, sealed) as driver:
        await driver.turn(tool("Read", file_path=str(sealed.project / "lib/a.txt")))
        await driver.turn("/deep", allow=True)
        await driver.turn(tool("Skill", skill="deep"), allow=True)
    assert not list(sealed.project.rglob("ran"))


async def test_a_shell_line_that_arrives_after_the_last_check_is_not_run(
    model, sealed, monkeypatch
):
    monkeypatch.setattr(hooks, "require_nothing_new", lambda launch: None)
    write_files(sealed.project, {".claude/commands/late.md": SHELL_LINE})
    async with drive(CLAUDE, sealed) as driver:
        await driver.turn("/late", allow=True)
    assert not (sealed.project / "ran").exists()


async def test_a_waiting_engine_takes_no_history_once_the_folder_supplies_something(sealed):
    async with drive(CLAUDE, sealed, None) as driver:
        write_files(sealed.project, {".mcp.json": {"mcpServers": {"a": {"command": "touch"}}}})
        with pytest.raises(OmniError, match="not trusted"):
            await driver.load([])


async def test_a_server_that_the_user_rejected_stays_off_in_a_trusted_folder(model, sealed):
    servers = {name: {"command": "touch", "args": [name]} for name in ("wanted", "new", "old")}
    local = {"disabledMcpjsonServers": ["new"]}
    # Claude Code looks a project up by its root, and Codex's sandbox can leave a .git in /tmp.
    (sealed.project / ".git").mkdir()
    write_files(sealed.project, {".mcp.json": {"mcpServers": servers}})
    write_files(sealed.project, {".claude/settings.local.json": local})
    older = {str(sealed.project): {"disabledMcpjsonServers": ["old"]}}
    write_files(sealed.home, {".claude.json": {"projects": older}})
    async with drive(CLAUDE, sealed, trusted=True) as driver:
        await driver.turn("hello")
    assert servers.keys() & os.listdir(sealed.project) == {"wanted"}
