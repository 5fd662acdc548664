import json

import pytest
from msgspec.structs import replace

from omni_daemon.engines.base import Launch
from omni_daemon.engines.pi import trust
from omni_daemon.engines.pi.permissions import Call, question, verdict
from omni_daemon.system.config import EngineConfig


@pytest.fixture
def launch(tmp_path):
    (tmp_path / "project/.git").mkdir(parents=True)
    (tmp_path / "project/link").symlink_to(tmp_path)
    env = {"HOME": str(tmp_path)}
    return Launch(name="pi", config=EngineConfig(kind="pi"), cwd=f"{tmp_path}/project", env=env)


@pytest.mark.parametrize(
    ("mode", "tool", "path", "expected"),
    [
        ("ask", "read", "a", True),
        ("ask", "read", "~/a", None),
        ("ask", "write", "a", None),
        ("ask", "mcp__server__tool", "a", None),
        ("edits", "write", "a", True),
        ("edits", "bash", "a", None),
        ("edits", "write", "../a", None),
        ("edits", "write", "link/a", None),
        ("edits", "write", "file:///a", None),
        ("edits", "edit", ".pi/extensions/a.ts", None),
        ("edits", "edit", ".git/config", None),
        ("read-only", "grep", "", True),
        ("read-only", "read", "/etc/hosts", False),
        ("read-only", "write", "a", False),
        ("all", "bash", "", True),
    ],
)
def test_the_mode_decides_a_call_or_leaves_it_to_a_person(launch, mode, tool, path, expected):
    call = Call("id", tool, {"path": path})

    assert verdict(call, replace(launch, permissions=mode), ()) is expected


def test_an_edit_is_asked_about_with_its_diff(launch):
    call = Call("id", "edit", {"path": "a", "edits": [{"oldText": "old", "newText": "new"}]})

    assert question("1", call, launch).detail.endswith("-old\n+new")


@pytest.mark.parametrize(
    "name", [".pi/extensions/a.ts", ".pi/settings.json", ".pi/mcp.json", ".agents/skills/a/b.md"]
)
def test_what_pi_loads_from_a_folder_needs_trust(launch, tmp_path, name):
    (path := tmp_path / "project" / name).parent.mkdir(parents=True)
    path.write_text('{"packages": ["npm:a"]}')

    assert any(trust.supplied(launch))


def test_the_nearest_of_pis_own_decisions_counts(launch, tmp_path):
    (tmp_path / ".pi/agent").mkdir(parents=True)
    decisions = {str(tmp_path): True, launch.cwd: False}
    (tmp_path / ".pi/agent/trust.json").write_text(json.dumps(decisions))

    assert trust.trusts(launch.env, f"{tmp_path}/other")
    assert not trust.trusts(launch.env, f"{launch.cwd}/below")
