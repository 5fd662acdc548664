"""What omni does to a context before Gemini can do it unseen."""

import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_daemon.engines.base import Launch, Target
from omni_daemon.engines.gemini import adapter, context, policies
from omni_daemon.engines.gemini.records import INTERRUPTED
from omni_daemon.system.config import EngineConfig
from omni_protocol.errors import OmniError
from omni_protocol.messages import Attachment, Message, Text, Thinking, ToolCall, ToolResult

GEMINI = adapter.GeminiAdapter()
IMAGE = Attachment("image/png", "AAAA")


def launch(home, **changes):
    config = EngineConfig(kind="gemini", command=("/bin/true",))
    return Launch(name="gemini", config=config, cwd=home, env={"HOME": home}, **changes)


def test_an_ordinary_context_is_left_alone():
    context = [
        Message("user", (Text("/etc/hosts"), IMAGE), literal=True),
        Message("assistant", (ToolCall("c1", "ls", {}),)),
        Message("tool", (ToolResult("c1", (Text("a"),)),)),
        Message("assistant", (Text("done"),)),
    ]
    adapted = GEMINI.adapt(context, Target())
    assert (adapted.messages, adapted.notes) == (context, [])


def test_each_change_has_a_note():
    adapted = GEMINI.adapt(
        [
            Message("user", (Text("$init"),), literal=True),
            Message("assistant", (Thinking("hm"),)),
            Message("user", (Text("again"),)),
            Message("assistant", (ToolCall("ls__1", "ls", "text"), ToolCall("2", "ls", {}))),
            Message("tool", (ToolResult("2", (Text("second"),)),)),
            Message("tool", (ToolResult("ls__1", (Text("first"),)),)),
        ],
        Target(),
    )
    texts = [message.text for message in adapted.messages]
    assert texts == ["\u2060$init", "again", "", "first", "second", INTERRUPTED]
    assert adapted.messages[2].calls[0] == ToolCall("1", "ls", {"input": "text"})
    words = ["ids", "invisible", "thoughts", "left out", "free-text", "order", "interr", "neighb"]
    assert [word in note for word, note in zip(words, adapted.notes, strict=True)] == [True] * 8


def test_a_running_gemini_is_replaced_before_it_can_cut_a_result_between_turns(tmp_path):
    def history_of(*sizes):
        for number, size in enumerate(sizes):
            yield Message("assistant", (ToolCall(f"c{number}", "ls", {}),))
            yield Message("tool", (ToolResult(f"c{number}", (Text("😀" * size),)),))

    held = list(history_of(70_000, 1, 1, 1))
    assert context.would_cut(held, spared=())
    assert not context.would_cut(held, spared={held[1].id})
    assert not context.would_cut(list(history_of(1, 70_000, 1, 1)), spared=())
    assert not context.would_cut(list(history_of(7_000, 1, 1, 1)), spared=())
    assert GEMINI.read(GEMINI.hand_over(launch(str(tmp_path)), held).file).entries == held


@pytest.mark.parametrize("shared", ["", "ls__1"])
def test_calls_of_different_tools_may_share_an_id(shared):
    calls = Message("assistant", (ToolCall(shared, "ls", {}), ToolCall(shared, "cat", {})))
    results = [Message("tool", (ToolResult(shared, (Text(text),)),)) for text in "ab"]
    reply, first, second, _ = GEMINI.adapt([calls, *results], Target()).messages
    assert [call.id for call in reply.calls] == [first.result.call_id, second.result.call_id]


def test_many_small_images_make_a_history_large():
    assert not context.is_large([Message("user", (IMAGE,) * 3)])
    assert context.is_large([Message("user", (IMAGE,) * 21)])


words = st.sampled_from(["", " ", "/help", "?", "<hook_context>", "a\u2028b"]).map(Text)
contents = st.lists(words | st.just(IMAGE), max_size=3).map(tuple)


@st.composite
def steps(draw):
    if draw(st.booleans()):
        return [Message("user", draw(contents), literal=draw(st.booleans()))]
    ids = draw(st.lists(st.sampled_from(["a", "b.c", "ls__d"]), unique=True))
    calls = [ToolCall(each, "ls", draw(st.sampled_from([{}, "text"]))) for each in ids]
    results = [ToolResult(each, draw(contents), draw(st.booleans())) for each in reversed(ids)]
    reply = Message("assistant", (Thinking("hm"), draw(words), *calls), engine="claude", model="m")
    return [reply, *(Message("tool", (each,)) for each in results)]


@given(st.lists(steps(), max_size=6), st.sampled_from([None, "gemini-2.5-pro"]))
def test_an_adapted_context_is_stable_and_is_read_back_from_its_file(steps, model):
    context = [message for step in steps for message in step]
    adapted = GEMINI.adapt(context, Target()).messages
    assert GEMINI.adapt(adapted, Target()).messages == adapted
    assert (
        GEMINI.adapt([*context, Message("user", (Text("next"),))], Target()).messages[:-1]
        == adapted
    )
    with tempfile.TemporaryDirectory() as home:
        handover = GEMINI.hand_over(launch(home, model=model, system="Be brief."), adapted)
        assert GEMINI.read(handover.file).entries == adapted
        assert handover.file.stat().st_mode & 0o077 == 0


def test_read_only_is_refused_where_gemini_would_ignore_the_policy(tmp_path, monkeypatch):
    monkeypatch.setattr(policies, "SYSTEM_POLICIES", tmp_path)
    (tmp_path / "company.toml").touch()
    with pytest.raises(OmniError, match="cannot be made read-only"):
        GEMINI.hand_over(launch(str(tmp_path), permissions="read-only"), [])
