"""A model whose window is smaller than anything that omni was told."""

import json

import pytest

from tests.support.talk import Talk

FILLER = "the quick brown fox jumps over the lazy dog " * 100


def fill(talk):
    """Has five long turns, and leaves the model a window that just held the last of them."""
    for number in range(5):
        talk.say(f"turn-{number} {FILLER}\nok")
    talk.model.window = talk.model.last.tokens + 50


@pytest.mark.parametrize("engine", ["chat", "codex", "gemini"])
def test_an_overflow_is_cut_told_in_one_line_and_tried_again(omni, engine):
    """Claude Code compacts by itself instead."""
    fill(talk := Talk(omni, engine))
    sent = omni.run("send", talk.id, f"last {FILLER}\ndone")
    assert (sent.returncode, sent.stdout.strip()) == (0, "echo: done"), sent.stderr
    assert sent.stderr.count("cut") == 1
    talk.assert_model_got_context()
    assert talk.heard("turn-0", "turn-1", "turn-4") == ["turn-0", "turn-4"]
    assert len(talk.shown().messages) == 12


def test_a_question_aside_gets_past_an_overflow(omni):
    fill(talk := Talk(omni, "chat"))
    asked = omni.run("ask", talk.id, f"{FILLER}\nwhy")
    assert (asked.stdout.strip(), "too large" in asked.stderr) == ("echo: why", True)


def test_a_chat_file_gets_past_an_overflow_and_keeps_every_message(omni, model):
    path = omni.project / "chat.json"
    roles = ["user", "assistant"] * 5
    path.write_text(json.dumps([{"role": role, "content": FILLER} for role in roles]))
    model.window = 6000
    omni("-F", path, "-m", "next")
    assert len(json.loads(path.read_text())) == 12


def test_a_squash_gets_past_an_overflow_by_trimming_tool_outputs(omni, model):
    path = omni.project / "chat.json"
    call = {"id": "c1", "type": "function", "function": {"name": "cat", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "the task"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": FILLER * 10},
        {"role": "assistant", "content": "the answer"},
    ]
    path.write_text(json.dumps(messages))
    model.window = 6000
    squashed = omni.run("-F", path, "-b", "--plan", "-", stdin="squash 0-3")
    assert (squashed.returncode, "too large" in squashed.stderr) == (0, True), squashed.stderr
    assert all(words in model.last.raw for words in (b"the task", b"trimmed", b"the answer"))


def test_a_prompt_that_alone_is_too_large_is_sent_once_and_can_be_taken_back(omni, model):
    talk = Talk(omni, "chat")
    talk.say("hello")
    model.window = 500
    assert f"`omni undo {talk.id}`" in talk.say(FILLER, status="failed").problem.hint
    assert len(model.requests) == 2
    omni("undo", talk.id)
    talk.say("again")
