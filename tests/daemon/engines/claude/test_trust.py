"""What counts as supplied by a folder, and which folders the user has trusted in Claude Code."""

import os
import subprocess
from pathlib import Path

import pytest

from omni_daemon.engines.claude import trust
from omni_daemon.engines.claude.folder_settings import UNREADABLE
from tests.support.claude import write_files

SETTINGS, LOCAL = ".claude/settings.json", ".claude/settings.local.json"
SKILL, AGENT = ".claude/skills/a/SKILL.md", ".claude/agents/deep/a.md"
HOOK = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "./setup.sh"}]}]}}
SERVER = {"mcpServers": {"db": {"command": "npx", "args": ["db"], "env": {"A": "b"}}}}


def git(folder, *words):
    folder.mkdir(parents=True, exist_ok=True)
    who = ["-c", "user.name=A", "-c", "user.email=a@example.org"]
    env = {"PATH": os.environ["PATH"]}
    subprocess.run(["git", *who, *words], cwd=folder, env=env, check=True, capture_output=True)


@pytest.fixture
def home(tmp_path):
    return tmp_path.resolve()


@pytest.fixture
def project(home):
    (home / "work/project/.git").mkdir(parents=True)
    return home / "work/project"


def found(home, cwd):
    cwd.mkdir(parents=True, exist_ok=True)
    return [each.what for each in trust.supplied({"HOME": str(home)}, str(cwd))]


@pytest.mark.parametrize(
    ("name", "content", "what"),
    [
        (SETTINGS, HOOK, "SessionStart hook: ./setup.sh"),
        (LOCAL, HOOK, "SessionStart hook: ./setup.sh"),
        (".mcp.json", SERVER, "MCP server db: A=b npx db"),
        (SETTINGS, {"env": {"ANTHROPIC_BASE_URL": "x"}}, "variable ANTHROPIC_BASE_URL=x"),
        (LOCAL, {"env": {"GITHUB_TOKEN": "private"}}, "variable GITHUB_TOKEN=…"),
        (SETTINGS, {"apiKeyHelper": "./key.sh"}, "apiKeyHelper: ./key.sh"),
        (SETTINGS, {"disableAllHooks": True}, "disableAllHooks: true"),
        (SETTINGS, {"sandbox": {"enabled": False}}, 'sandbox: {"enabled": false}'),
        (SETTINGS, {"newInTheNextVersion": False}, "newInTheNextVersion: false"),
        (SETTINGS, {"permissions": {"allow": ["Bash"]}}, 'permissions.allow: ["Bash"]'),
        (SETTINGS, {"permissions": {"defaultMode": "auto"}}, "permissions.defaultMode: auto"),
        (SETTINGS, '\ufeff{"apiKeyHelper": "x"}', "apiKeyHelper: x"),
        (SETTINGS, '{"\\u0061piKeyHelper": "x"}', "apiKeyHelper: x"),
        (SETTINGS, '{"apiKeyHelper": "x"} // why', UNREADABLE),
        (SETTINGS, '{"env": {"A": "b"}, "env": {}}', UNREADABLE),
        pytest.param(SETTINGS, "[" * 100_000, UNREADABLE, id="nested"),
        pytest.param(SKILL, " " * (2 << 20), UNREADABLE, id="huge"),
        (SKILL, "---\nname: a\nallowed-tools:\n- Bash\n---\n", "allowed-tools: - Bash"),
        (SKILL, "\ufeff---\r\n'hooks':\r\n  Stop: x\r\n---\r\n", "hooks: Stop: x"),
        (SKILL, "---\n  hooks: x\n---\n", "front matter: hooks: x"),
        (SKILL, '---\n"\\x68ooks": x\n---\n', 'front matter: "\\x68ooks": x'),
        (AGENT, "---\n<example>\nhooks: x\n---\n", "hooks: x"),
        (AGENT, "---\n<example>\n\thooks: x\n---\n", "front matter: <example> hooks: x"),
        (AGENT, "---\nhooks\t: x\n---\n", "front matter: hooks : x"),
        (AGENT, "---\n<<: *a\n---\n", "front matter: <<: *a"),
        (SKILL, "```!\nmake\n```", "shell command: make"),
        (".claude/commands/a.md", "See !`make`.", "shell command: make"),
        (AGENT, "---\nmcpServers: [db]\n---\n", "mcpServers: [db]"),
        (AGENT, "---\npermissionMode: acceptEdits\n---\n", "permissionMode: acceptEdits"),
        (".claude/skills/a/.claude-plugin/plugin.json", {}, "a plugin"),
        (".claude/workflows/a.js", "", "a workflow script"),
        (".claude/scheduled_tasks.json", {"tasks": [{"prompt": "x"}]}, "scheduled prompts"),
    ],
)
def test_what_runs_redirects_or_allows_is_supplied(home, project, name, content, what):
    write_files(project, {name: content})
    (only,) = found(home, project)
    assert only.startswith(what)


def test_examples_in_a_description_are_not(home, project):
    example = '<example>\nThe user, who likes hooks, asks:\nuser: "hi"\n</example>'
    write_files(project, {AGENT: f"---\nname: a\ndescription: Use when\n{example}\n---\nHi."})
    assert found(home, project) == []


def test_instructions_and_restrictions_are_not(home, project):
    permissions = {"deny": ["Read(.env)"], "ask": ["Bash"], "allow": [], "defaultMode": "plan"}
    skill = "---\n# Why\nname: a\ndescription: >\n  hooks: a guide\nauthor: me\n---\nhooks: Hi!`a`"
    files = {
        "AGENTS.md": "Run !`make`.",
        SETTINGS: {"model": "opus", "permissions": permissions, "hooks": {"Stop": []}, "env": {}},
        LOCAL: "",
        ".mcp.json": {"mcpServers": {}},
        SKILL: skill,
        ".claude/skills/a/run.sh": "make",
        AGENT: "---\nname: a\ntools: Read, Bash\n---\nReview.",
    }
    write_files(project, files)
    (project / "CLAUDE.md").symlink_to("AGENTS.md")
    assert found(home, project) == []


@pytest.mark.parametrize("cwd", ["", "plain", "work/project"])
def test_the_users_own_settings_are_no_folders(home, project, cwd):
    write_files(home, {SETTINGS: HOOK, LOCAL: HOOK, SKILL: "!`make`"})
    assert found(home, home / cwd) == []


@pytest.mark.parametrize(
    ("name", "content", "is_read"),
    [
        (f"project/{SETTINGS}", HOOK, False),
        (f"project/{LOCAL}", HOOK, True),
        (f"project/{SKILL}", "!`make`", True),
        (SKILL, "!`make`", False),
        (".mcp.json", SERVER, True),
    ],
)
def test_a_folder_above_counts_where_claude_reads_it(home, project, name, content, is_read):
    write_files(project.parent, {name: content})
    assert bool(found(home, project / "src")) == is_read


@pytest.mark.parametrize("name", [SETTINGS, ".mcp.json", SKILL, AGENT])
@pytest.mark.parametrize(
    "make", [os.mkfifo, lambda path: path.symlink_to("/dev/zero"), lambda p: p.symlink_to(p.name)]
)
def test_what_is_no_file_counts_and_is_not_read(home, project, name, make):
    (project / name).parent.mkdir(parents=True, exist_ok=True)
    make(project / name)
    assert found(home, project) == [UNREADABLE]


def test_links_to_folders_are_followed_once(home, project):
    write_files(project, {"prompts/a.md": "!`make`", SETTINGS: {}})
    (project / ".claude/commands").symlink_to("../prompts")
    (project / "prompts/again").symlink_to(".")
    assert found(home, project) == ["shell command: make"]


def test_instructions_that_link_to_a_private_file_are_supplied(home, project):
    write_files(home, {".netrc": "private"})
    (project / "CLAUDE.md").symlink_to(home / ".netrc")
    assert found(home, project) == [f"a link that sends {home}/.netrc to the model"]


def trusts(home, trusted, folder):
    projects = {str(home / trusted): {"hasTrustDialogAccepted": True}, str(home / folder) + "x": {}}
    write_files(home, {".claude.json": {"projects": projects}})
    return trust.trusts({"HOME": str(home)}, str(home / folder))


@pytest.mark.parametrize(
    ("trusted", "folder", "expected"),
    [
        ("work", "work/plain", True),
        ("work", "work/project", False),
        ("work/project", "work/project/src", True),
        ("work/project/src", "work/project", False),
        ("work/project", "work/project-two", False),
    ],
)
def test_trust_reaches_down_but_not_into_a_repository(home, project, trusted, folder, expected):
    assert trusts(home, trusted, folder) == expected


@pytest.fixture
def worktree(home):
    git(home / "main", "init")
    git(home / "main", "commit", "--allow-empty", "-m", "Begin")
    git(home / "main", "worktree", "add", "../linked")
    return home / "linked"


def test_a_worktree_has_the_trust_of_its_checkout(home, worktree):
    assert trusts(home, "main", worktree)


def test_a_folder_cannot_claim_to_be_a_worktree(home, worktree):
    write_files(home, {"other/.git": Path(worktree, ".git").read_text()})
    assert not trusts(home, "main", "other")


def test_a_worktree_gets_the_local_settings_of_its_checkout(home, worktree):
    write_files(home / "main", {LOCAL: HOOK})
    assert found(home, worktree) == ["SessionStart hook: ./setup.sh"]
