"""When engines start and end, and whose environment they get."""

import json
import shutil

import psutil

from omni_daemon.mock_model import KEY, SUMMARY
from omni_protocol import events
from omni_protocol.requests.daemon import GetStatus
from omni_protocol.requests.watch import Subscribe
from tests.support.omni import eventually, for_each_below, until


def keepers(omni):
    return {child.pid for child in psutil.Process(omni.pid).children()}


def test_a_turn_runs_in_its_senders_environment_which_is_never_stored(omni, model):
    first = {"ANTHROPIC_API_KEY": "dummy-of-first", "ONLY_FIRST": "zebra-value"}
    omni("send", "-e", "claude", "one", env=first)
    warm = keepers(omni)
    omni("send", "two", env=first | {"TMUX_PANE": "%9"})
    assert (model.last.key, keepers(omni)) == ("dummy-of-first", warm)

    omni("send", "three")
    assert model.last.key == KEY
    assert model.last.texts[::2] == ["one", "two", "three"]
    below = for_each_below(omni.pid, psutil.Process.environ)
    assert below
    assert not any("ONLY_FIRST" in each for each in below)
    assert "ONLY_FIRST" not in psutil.Process(omni.pid).environ()
    stored = b"".join(path.read_bytes() for path in omni.home.rglob("*") if path.is_file())
    assert b"dummy-of-first" not in stored
    assert b"zebra-value" not in stored
    assert "three" not in omni.log()


def test_reasoning_from_another_login_is_left_out_once_and_said(omni, model):
    omni("send", "-e", "codex", "THINK one")
    (name,) = (
        name
        for name, value in omni.env.items()
        if value == KEY and "GEMINI" not in name and "ANTHROPIC" not in name
    )
    result = omni.run("send", "two", env={name: "dummy-of-another"})
    assert result.stdout == "echo: two\n"
    assert "refused the earlier reasoning" in result.stderr
    assert model.last.texts == ["THINK one", "echo: one", "two"]
    omni.assert_request_is_context()


def test_an_idle_engine_is_released_and_comes_back_without_its_files(omni, model):
    omni.configure(top="idle_seconds = 0.2")
    omni("send", "-e", "claude", "one")
    daemon = omni.connect()
    eventually(lambda: daemon.call(GetStatus()).engines == 0, "the release")
    assert not keepers(omni)
    assert not list((omni.home / "engines").iterdir())
    shutil.rmtree(omni.sealed.home / ".claude", ignore_errors=True)
    assert omni("send", "two") == "echo: two"
    assert model.last.texts == ["one", "echo: one", "two"]


def test_background_work_keeps_its_engine_and_starts_a_turn_by_itself(omni, model):
    omni.configure(top="idle_seconds = 0.05")
    call = {"command": "until [ -e go ]; do sleep 0.1; done", "run_in_background": True}
    session = omni.json(
        "send", "-e", "claude", "--permissions", "all", f"TOOL Bash {json.dumps(call)}"
    )["session"]
    daemon = omni.connect()
    daemon.call(Subscribe(session=session))
    omni("ls")
    (omni.project / "go").touch()
    assert until(daemon, events.TurnEnded).prompt is None
    assert omni.json("log")[0]["actor"] == "engine"
    assert model.last.texts[-1].startswith("<task-notification>")
    omni.assert_request_is_context()


def test_usage_cost_and_automatic_compaction_are_shown(omni, model):
    omni("send", "-e", "claude", "alfa")
    session = omni.json("show")["session"]
    assert session["answered_by"] == model.last.model
    assert session["usage"]["cost"] > 0
    omni("send", "USAGE 990000")
    omni("send", "bravo")
    assert SUMMARY in omni("context")
    assert b"echo: alfa" not in model.last.raw
    omni.assert_request_is_context()
    assert omni.texts()[0] == "alfa"


def test_a_fallback_to_another_model_is_said(omni, model):
    omni("send", "-e", "claude", "alfa")
    usual = model.last.model
    model.fail_next(404, f"model: {usual}")
    omni("send", "bravo")
    shown = omni.json("show")
    assert shown["session"]["answered_by"] == model.last.model != usual
    assert any(model.last.model in note["text"] for note in shown["notes"])


def test_the_limit_on_engines_queues_the_excess(omni, model):
    omni.configure(top="max_engines = 1")
    omni("send", "--new", "--no-wait", "HANG")
    model.wait(0)
    second = omni.start("send", "--new", "hello")
    second.stderr.readline()
    assert "waiting for a free engine" in second.stderr.readline()
    assert len(model.requests) == 1
    model.release()
    assert second.stdout.read() == "echo: hello\n"
