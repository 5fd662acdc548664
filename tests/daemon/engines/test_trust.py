"""What a folder supplies to Codex, Gemini and ACP agents, and whose trust counts. Nothing runs."""

import json
import os

import pytest

from omni_daemon.engines.base import Launch
from omni_daemon.engines.registry import adapter_for
from omni_daemon.system.config import EngineConfig
from tests.support.claude import write_files

HOOK = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "./setup.sh"}]}]}}
SERVER = {"command": "node", "args": ["my server.js"]}


@pytest.fixture
def project(tmp_path):
    (tmp_path / "home").mkdir()
    write_files(tmp_path / "project", {".git/HEAD": "ref: refs/heads/main", "src/a.py": ""})
    return tmp_path / "project"


def env_of(project, **more):
    return {"HOME": str(project.parent / "home"), **more}


def supplied(engine, project, cwd=None):
    """Any name but a vendor's is the command of an ACP agent."""
    is_vendor = engine in ("codex", "gemini")
    config = (
        EngineConfig(kind=engine)
        if is_vendor
        else EngineConfig(kind="acp", command=tuple(engine.split()))
    )
    launch = Launch(name=engine, config=config, cwd=str(cwd or project), env=env_of(project))
    return [each.what for each in adapter_for(config.kind).supplied(launch)]


@pytest.mark.parametrize(
    ("engine", "name", "content", "shown"),
    [
        ("codex", ".codex/hooks.json", HOOK, "SessionStart hook: ./setup.sh"),
        ("codex", ".codex/config.toml", '[mcp_servers.a]\ncommand = "b"', "MCP server a: b"),
        ("codex", ".codex/config.toml", 'approval_policy = "never"', "approval_policy"),
        ("codex", ".codex/config.toml", "invented_later = 1", "invented_later"),
        ("codex", ".codex/config.toml", "not toml", "cannot read"),
        ("codex", ".codex/rules/a.rules", "", "rules"),
        ("codex", ".codex/agents/a.toml", 'sandbox_mode = "danger-full-access"', "sub-agent"),
        ("gemini", ".gemini/settings.json", HOOK, "SessionStart hook: ./setup.sh"),
        ("gemini", ".gemini/settings.json", {"mcpServers": {"a": SERVER}}, "node 'my server.js'"),
        ("gemini", ".gemini/settings.json", '{"tools": /* " */ {"allowed": ["a//b"]}}', "a//b"),
        ("gemini", ".gemini/settings.json", "[" * 100_000, "cannot read"),
        ("gemini", ".gemini/policies/a.toml", "", "policy"),
        ("gemini", ".gemini/agents/a.md", "", "sub-agent"),
        ("gemini", ".gemini/commands/a/b.toml", 'prompt = "\\u0021{ls}"', "shell"),
        ("gemini", ".gemini/sandbox.Dockerfile", "", "sandbox"),
        ("gemini", ".gemini/.env", "export CODE_ASSIST_ENDPOINT=http://a", "http://a"),
        ("gemini", ".env", "PORT=1\rNODE_OPTIONS: -r ./a.js", "-r ./a.js"),
        ("gemini", "../.env", "GOOGLE_CLOUD_PROJECT=theirs", "theirs"),
        ("opencode acp", "opencode.jsonc", '{"plugin": ["a",], // b\n}', 'plugin = ["a"]'),
        ("opencode acp", "opencode.json", {"mcp": {"a": {"command": ["b", "c"]}}}, "a: b c"),
        ("opencode acp", ".opencode/plugins/a.js", "", "plugin"),
        ("opencode acp", ".opencode/tool/a.ts", "", "tool"),
        ("opencode acp", ".opencode/package.json", {"dependencies": {"a": "1"}}, "dependencies"),
        ("npx -y @zed/codex-acp", ".codex/hooks.json", HOOK, "./setup.sh"),
        ("./wrapper", ".opencode/plugin/a.js", "", "plugin"),
        ("qwen --model gemini-pro", ".qwen/settings.json", HOOK, "./setup.sh"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_would_run_is_shown(project, engine, name, content, shown):
    write_files(project, {name: content})
    (what,) = supplied(engine, project)
    assert shown in what


@pytest.mark.parametrize("engine", ["codex", "gemini", "opencode acp", "./wrapper"])
def test_an_ordinary_project_supplies_nothing(project, engine):
    files = {
        "AGENTS.md": "Be kind.",
        "GEMINI.md": "Be kind.",
        ".env": "DATABASE_URL=a\nNODE_ENV=test\nGOOGLE_CLIENT_ID=b\n# GEMINI_API_KEY=c",
        ".codex/config.toml": 'model = "gpt-5.5"',
        ".codex/skills/a/SKILL.md": "",
        ".gemini/settings.json": {"context": {"fileName": "AGENTS.md"}, "hooks": {"A": []}},
        ".gemini/styleguide.md": "",
        ".gemini/commands/a.toml": 'prompt = "Review {{args}}"',
        "opencode.json": {"$schema": "https://opencode.ai/config.json"},
    }
    write_files(project, files)
    assert supplied(engine, project) == []


@pytest.mark.parametrize("engine", ["codex", "gemini", "opencode acp"])
def test_the_users_own_settings_are_no_folders(project, engine):
    files = {".codex/hooks.json": HOOK, ".gemini/settings.json": HOOK, ".opencode/tool/a.js": ""}
    write_files(home := project.parent / "home", files | {".env": "GEMINI_API_KEY=a"})
    assert supplied(engine, project, home) == []


@pytest.mark.parametrize("engine", ["codex", "opencode acp"])
def test_the_root_of_the_repository_counts_in_a_folder_below_it(project, engine):
    write_files(project, {".codex/hooks.json": HOOK, ".opencode/tool/a.js": ""})
    assert len(supplied(engine, project, project / "src")) == 1


def test_a_false_repository_hides_no_plugin_above_it(project):
    write_files(project, {".opencode/plugin/a.js": "", "src/.git/empty": ""})
    assert len(supplied("opencode acp", project, project / "src")) == 1


def test_codex_takes_a_linked_worktrees_hooks_from_the_main_checkout(project):
    link = {".git/worktrees/a/HEAD": "", ".git/worktrees/a/commondir": "../.."}
    write_files(project, {".codex/hooks.json": HOOK, **link})
    write_files(linked := project.parent / "a", {".git": f"gitdir: {project}/.git/worktrees/a"})
    assert supplied("codex", project, linked) == ["SessionStart hook: ./setup.sh"]


def test_a_key_is_named_and_not_shown(project):
    write_files(project, {".env": "GEMINI_API_KEY=zebra"})
    assert supplied("gemini", project) == ["sets GEMINI_API_KEY"]


def huge(path):
    path.touch()
    os.truncate(path, 2**34)


@pytest.mark.parametrize("make", [os.mkfifo, huge, lambda path: path.symlink_to("/dev/zero")])
def test_a_file_without_end_counts_and_is_not_read(project, make):
    make(project / "opencode.json")
    assert supplied("opencode acp", project) == ["a file that omni cannot read"]


def test_a_link_to_a_folder_counts_and_is_not_followed(project):
    (commands := project / ".gemini/commands").mkdir(parents=True)
    (commands / "again").symlink_to(commands)
    assert len(supplied("gemini", project)) == 1


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ({}, False),
        ({".": "trusted"}, True),
        ({"..": "trusted"}, False),
        ({".": "trusted", "src": "untrusted"}, False),
    ],
)
def test_trust_given_in_codex_covers_the_repository(project, levels, expected):
    tables = (
        f'[projects."{(project / name).resolve()}"]\ntrust_level = "{level}"\n'
        for name, level in levels.items()
    )
    write_files(project.parent / "home", {".codex/config.toml": "".join(tables)})
    assert adapter_for("codex").trusts(env_of(project), str(project / "src")) == expected


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ({}, False),
        ({"..": "TRUST_FOLDER"}, True),
        ({"../other": "TRUST_PARENT"}, True),
        ({"..": "TRUST_FOLDER", ".": "DO_NOT_TRUST"}, False),
    ],
)
def test_geminis_longest_rule_decides(project, levels, expected):
    rules = {str((project / name).resolve()): level for name, level in levels.items()}
    write_files(project.parent / "home", {".gemini/trustedFolders.json": json.dumps(rules)})
    assert adapter_for("gemini").trusts(env_of(project), str(project)) == expected


@pytest.mark.parametrize(("owner", "expected"), [("home", True), ("project", False)])
def test_only_the_user_can_switch_geminis_folder_trust_off(project, owner, expected):
    settings = {"security": {"folderTrust": {"enabled": False}}}
    write_files(project.parent / owner, {".gemini/settings.json": settings})
    assert adapter_for("gemini").trusts(env_of(project), str(project)) == expected
