"""Sending a session's later prompts again, with `rerun --replay` and a plan's `replay`."""

import json

import pytest

from tests.support.attempts import ALL, place_of
from tests.support.editor import Editor
from tests.support.omni import eventually


@pytest.fixture
def session(omni):
    for text in ("one", "two", "three"):
        session = omni.json("send", text)["session"]
    return session


def test_a_session_is_run_again_on_another_engine_in_a_worktree(omni, repo):
    source = omni.json("send", "-e", "claude", *ALL, "RUN echo a >> log")["session"]
    omni("send", "RUN echo b >> log")
    words = ("rerun", source, "0", "RUN echo A >> log", "--replay", "--worktree", "-e", "codex")
    done = omni.run(*words, "--json")
    outcome = json.loads(done.stdout)
    assert done.stderr.startswith("note: The replay takes 2 turns.")
    assert "replaying 2 of 2: RUN echo b >> log" in done.stderr
    assert outcome["files"] == [{"path": "log", "kind": "added"}]
    omni.assert_request_is_context(outcome["session"])
    assert place_of(omni, repo, outcome["session"]).read("log") == "A\nb\n"
    assert repo.read("log") == "a\nb\n"


def test_a_replay_survives_the_daemon_and_is_undone_as_a_whole(omni, session, model):
    before = omni.texts()
    plan = "replay 0-3\npick 4-5\nreplace 0 one HANG"
    assert omni("edit-history", "--plan", "-", "--no-wait", stdin=plan) == session
    eventually(lambda: model.last.texts == ["HANG"])
    omni.kill_daemon()
    assert "Stopped, replay 1/2" in omni("ls")
    for words in (["show"], ["show", "--turns"], ["interrupt"]):
        assert "The replay has stopped at turn 1 of 2" in omni.run(*words).stderr
    retrying = omni.start("retry", "--json")
    eventually(lambda: model.release() or retrying.poll() is not None)
    assert json.load(retrying.stdout)["reply"] == "echo: two"
    assert omni.texts()[-4:] == before[2:]
    omni("undo")
    assert omni.texts() == before


def test_a_failure_in_the_last_turn_says_why_the_later_messages_are_missing(omni, session):
    plan = 'replay 0\npick 2-\nreplace 0 one "FAIL 400"'
    said = omni.fails("edit-history", "--plan", "-", stdin=plan)
    assert "stopped at turn 1 of 1, and the messages after that turn are not in the history" in said
    assert f"`omni undo {session}` takes it back" in said


def test_a_chat_file_gets_the_new_reply_and_keeps_the_rest(omni, model):
    records = [
        {"role": "user", "content": "one", "label": "mine"},
        {"role": "assistant", "content": "old"},
        {"role": "user", "content": "two"},
        {"role": "assistant", "content": "kept", "score": 3},
    ]
    (path := omni.project / "chat.json").write_text(json.dumps(records))
    applied = omni.json("edit-history", "-F", str(path), "--plan", "-", stdin="replay 0\npick 2-3")
    assert (applied["turns"], applied["outcome"]["reply"]) == (1, "echo: one")
    assert model.last.texts == ["one"]
    records[1] = {"role": "assistant", "content": "echo: one"}
    assert json.loads(path.read_text()) == records
    assert omni.json("ls") == []


def test_an_editor_is_answered_when_the_last_turn_ends(omni):
    editor = Editor(omni)
    editor.new()
    for word in ("one", "two"):
        editor.prompt(word)
    said = editor.prompt("/omni-replay 0 first")
    assert said.index("takes 2 turns") < said.index("echo: two") < said.index("That was fork")
    assert "echo: two" in editor.prompt("/omni-plan replay 0-3")
