import json
import shutil
import subprocess

import pytest

from omni_daemon.mock_model import KEY, prepare_home
from tests.support.engines import ENGINES, NODE_MODULES, ROOT, pinned


def test_nothing_of_this_process_reaches_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "mine")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "mine")

    assert "mine" not in prepare_home(tmp_path, "http://127.0.0.1:1", "/bin").values()


def test_the_installed_engines_are_the_pinned_ones():
    pins = json.loads((ROOT / "tests/engines.json").read_text())["dependencies"]
    installed = {
        name: json.loads((NODE_MODULES / name / "package.json").read_text())["version"]
        for name in pins
    }
    assert installed == pins


def test_a_sealed_path_leads_to_no_other_engine(sealed):
    for name in ENGINES:
        assert (sealed.bin / name).samefile(pinned(name))
        (sealed.bin / name).unlink()
        assert shutil.which(name, path=sealed.env["PATH"]) is None


@pytest.mark.parametrize(
    "command",
    [
        ["claude", "-p", "--allowedTools=Bash,Write"],
        ["codex", "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access"],
    ],
    ids=lambda command: command[0],
)
def test_a_real_engine_follows_the_script(model, sealed, command):
    prompt = "THINK RUN echo one ;; RUN echo two THEN WRITE note.txt written"
    subprocess.run(command, input=prompt, text=True, env=sealed.env, cwd=sealed.project, check=True)

    assert (sealed.project / "note.txt").read_text().strip() == "written"
    assert (model.last.key, model.last.texts) == (KEY, [prompt])
    kinds = [item.kind for item in model.last.items]
    assert kinds == ["text", "thinking", "call", "call", "result", "result", "call", "result"]
