from pathlib import Path

import pytest

from omni_daemon.engines import registry
from omni_daemon.mock_model import KEY, prepare_home
from omni_daemon.system.manifests import manifests


def test_every_vendors_engine_has_a_manifest():
    assert set(registry.VENDORS) <= manifests().keys()


def test_a_home_for_one_engine_has_no_other_vendors_key(tmp_path):
    env = prepare_home(tmp_path, "http://127.0.0.1:1", "/bin", "codex")

    assert [name for name, value in env.items() if value == KEY] == ["OPENAI_API_KEY"]


@pytest.mark.parametrize(
    ("moved", "folder"),
    [("", "/home/.gemini"), ("/other", "/other/.gemini"), ("~/other", "/home/other/.gemini")],
)
def test_a_variable_moves_a_login(moved, folder):
    paths = manifests()["gemini"].login.paths({"HOME": "/home", "GEMINI_CLI_HOME": moved})

    assert Path(folder, "oauth_creds.json") in paths
