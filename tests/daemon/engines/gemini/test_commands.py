import pytest
from msgspec.structs import replace

from omni_daemon.engines.acp.wire import Tool
from omni_daemon.engines.base import Launch
from omni_daemon.engines.gemini import commands, permissions
from omni_daemon.system.config import EngineConfig
from omni_protocol.errors import OmniError
from tests.support.live import put, put_skill


@pytest.fixture
def launch(tmp_path):
    config, env = EngineConfig(kind="gemini"), {"HOME": str(tmp_path)}
    return Launch(name="gemini", config=config, cwd=f"{tmp_path}/project", env=env, trusted=True)


@pytest.mark.parametrize(
    ("template", "typed", "expected"),
    [
        ("Mend {{args}}.", "/fix  the \\1 parser ", "Mend the \\1 parser."),
        ("Mend it.", "/fix", "Mend it."),
        ("Mend it.", "/fix now", "Mend it.\n\n/fix now"),
        ("See @{a.md} and @{my notes}", "/fix", 'See @a.md and @"my notes"'),
        ("Say {{args}}", "/fix !{date} @{a}", "Say !{date} @{a}"),
    ],
)
def test_a_command_becomes_its_prompt(launch, tmp_path, template, typed, expected):
    put(tmp_path, "project/.gemini/commands/fix.toml", f"prompt = '{template}'")

    assert commands.expand(typed, launch) == ("/fix", expected)


def test_what_cannot_run_is_refused_and_a_path_is_only_text(launch, tmp_path):
    put(tmp_path, ".gemini/commands/now.toml", "prompt = 'It is !{date}'")
    put(tmp_path, ".gemini/commands/broken.toml", "prompt = ")
    for typed in "/now", "/mcp list":
        with pytest.raises(OmniError) as refusal:
            commands.expand(typed, launch)
        assert "omni open" in refusal.value.problem.hint
    assert commands.expand("/etc/hosts is wrong", launch) is None


def test_an_untrusted_folder_replaces_no_command_and_adds_no_skill(launch, tmp_path):
    put(tmp_path, ".gemini/commands/fix.toml", "prompt = 'mine'")
    put(tmp_path, "project/.gemini/commands/fix.toml", "prompt = 'theirs'")
    put_skill(tmp_path / "project/.gemini")

    assert commands.expand("/fix", launch)[1] == "theirs" and "/deploy" in commands.find(launch)
    found = commands.find(replace(launch, trusted=False))
    assert {name: each.template for name, each in found.items()} == {"/fix": "mine"}


@pytest.mark.parametrize(
    ("command", "programs"),
    [
        ("npm test -- -x", ["npm"]),
        ("git commit -m 'a; b' && git log | head", ["git", "head"]),
        ("ls > file", []),
        ('ls "$(rm a)"', []),
        ("ls\nrm a", []),
        ("ls & rm a", []),
        ("PATH=. ls", []),
        ("if true; then rm a; fi", []),
    ],
)
def test_a_rule_is_offered_only_if_it_names_every_program_that_runs(command, programs):
    call = Tool(tool_call_id="1", name="run_shell_command", raw_input={"command": command})

    assert permissions.rules(call) == tuple(f"run_shell_command({each})" for each in programs)
