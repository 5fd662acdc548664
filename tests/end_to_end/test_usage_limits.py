"""Usage limits, as each API reports them to the real programs."""

import json
import time

import pytest

from omni_daemon.mock_model import KEY
from omni_protocol.events import SessionChanged
from omni_protocol.requests.ls import ListSessions
from omni_protocol.views import reset_time
from tests.support.omni import eventually, until
from tests.support.talk import Talk
from tests.support.terminal import ENTER, ctrl

HOUR = 3600


def subscribe(omni):
    """Claude Code reports a plan's limit only with a subscription's login."""
    del omni.env["ANTHROPIC_API_KEY"]
    omni.env["CLAUDE_CODE_OAUTH_TOKEN"] = KEY


def limit_notes(talk):
    return [note.text for note in talk.shown().notes if note.kind == "limit"]


def test_a_turn_moves_from_claude_to_codex_and_waits_there(omni, model):
    subscribe(omni)
    omni.configure(top='on_limit = ["codex", "wait"]')
    talk = Talk(omni, "claude")
    talk.say("one")
    model.limit_next(later := int(time.time()) + HOUR)
    model.limit_next(now := int(time.time()))
    assert talk.say("two").reply == "echo: two"
    assert model.last.texts == ["one", "echo: one", "two"]
    assert [request.api for request in model.requests] == ["anthropic"] * 2 + ["responses"] * 2
    assert limit_notes(talk) == [
        f"claude has reached a usage limit. It resets {reset_time(later)}.",
        "Moved from claude to codex.",
        f"codex has reached a usage limit. It resets {reset_time(now)}.",
        f"Waiting for codex, whose usage limit resets {reset_time(now)}.",
        "The wait is over, and the turn goes on.",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["claude", "codex", "gemini", "opencode", "pi"])
def test_each_engine_waits_for_its_reset_and_keeps_its_work(omni, model, engine):
    if engine == "claude":
        subscribe(omni)
    omni.configure(top='on_limit = ["wait"]')
    talk = Talk(omni, engine, permissions="all")
    turn = talk.begin("RUN echo ran >> log; until test -e go; do sleep 0.1; done")
    eventually((omni.project / "log").exists)
    model.limit_next(reset := int(time.time()) + HOUR, times=20)
    (omni.project / "go").touch()
    session = until(
        talk.daemon, SessionChanged, lambda e: e.state.resets_at or e.state.problem
    ).state
    # Gemini drops the time, so omni takes the end of Google's day.
    leeway = 25 * HOUR if engine == "gemini" else 60
    assert session.status == "running" and session.resets_at == pytest.approx(reset, abs=leeway)
    model.recover()
    omni("retry", talk.id)
    talk.end(turn)
    assert talk.heard("echo ran") and (omni.project / "log").read_text() == "ran\n"


@pytest.mark.slow
@pytest.mark.parametrize(("old", "new"), [("codex", "gemini"), ("gemini", "claude")])
def test_other_engines_take_over(omni, model, old, new):
    omni.configure(top=f'on_limit = ["{new}"]')
    talk = Talk(omni, old)
    talk.say("one")
    model.limit_next(time.time() + HOUR)
    assert talk.say("two").reply == "echo: two"
    assert talk.shown().session.engine == new


@pytest.mark.slow
def test_an_engine_that_is_not_logged_in_is_passed_over(omni, model):
    del omni.env["ANTHROPIC_API_KEY"]
    omni.configure(top='on_limit = ["claude", "codex"]')
    talk = Talk(omni, "chat")
    model.limit_next(time.time() + HOUR)
    talk.say("one")
    assert [request.api for request in model.requests] == ["chat", "responses"]
    assert "Not going on with claude: It is not logged in." in limit_notes(talk)[1]


@pytest.mark.slow
def test_a_wait_is_shown_and_is_held_by_a_new_daemon(omni, model):
    heard = omni.project / "heard"
    notify = ["sh", "-c", f'echo "$0" >> {heard}']
    omni.configure(top=f'on_limit = ["wait"]\nnotify = {json.dumps(notify)}')
    model.limit_next(reset := time.time() + HOUR)
    sender = omni.start("send", "one")
    eventually(lambda: heard.exists() and "waits for chat, whose usage limit" in heard.read_text())
    [listed] = omni.json("ls")
    assert listed["resets_at"] == pytest.approx(reset, abs=60)
    when = reset_time(listed["resets_at"])
    assert f"Resumes {when}" in omni("ls")
    assert omni("retry") == "echo: one"
    assert sender.communicate()[0] == "echo: one\n"

    model.limit_next(reset)
    talk = omni.connect()
    omni("send", "two", "--no-wait")
    when = reset_time(eventually(lambda: talk.call(ListSessions()).sessions[0].resets_at))
    assert f"resets {when}" in omni.run("send", "three", "--no-wait").stderr
    omni.kill_daemon()
    assert f"Stopped, resets {when} +1 held" in omni("ls")
    assert len(model.requests) == 3


@pytest.mark.slow
def test_the_chat_shows_a_wait_and_ends_it(omni, model, terminal):
    omni.configure(top='on_limit = ["wait"]')
    model.limit_next(time.time() + HOUR, times=2)
    chat = terminal("attach", omni("send", "one", "--no-wait"))
    chat.see("Waiting. The usage limit resets")
    chat.type(ctrl("x"), "r")
    chat.see("Waiting for chat", times=2)
    chat.type("two", ENTER)
    chat.see(": two")
    chat.type(ctrl("c"))
    chat.see("Stopped. Send a message")
    assert "The usage limit resets" in chat.text
    chat.type("three", ENTER)
    chat.see("This message goes first.")


@pytest.mark.slow
def test_a_hook_keeps_the_turn_from_moving_and_doctor_says_so(omni, model):
    subscribe(omni)
    omni.configure(top='on_limit = ["codex"]', default="claude")
    hooks = {"PreToolUse": [{"hooks": [{"type": "command", "command": "exit 2"}]}]}
    (file := omni.sealed.home / ".claude/settings.json").parent.mkdir(exist_ok=True)
    file.write_text(json.dumps({"hooks": hooks}))
    model.limit_next(time.time() + HOUR)
    said = omni.fails("send", "one")
    assert f"Not going on with codex: A hook or rule in {file}" in said
    assert len(model.requests) == 1
    assert "would not move to codex" in omni("doctor", status=None)
