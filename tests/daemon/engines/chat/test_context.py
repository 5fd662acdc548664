"""The plain form of a history, which every chat template takes."""

from hypothesis import given
from hypothesis import strategies as st

from omni_daemon.engines.chat.context import NO_SYSTEM, PLAIN, adapted, remedy
from omni_protocol.messages import Attachment, Message, Text, Thinking, ToolCall, ToolResult
from tests.support.messages import call, prompt, reply, result, texts

IMAGE = Attachment("image/png", "AAAA")
STEPS = st.sampled_from(
    [
        [prompt("ask")],
        [prompt("look", IMAGE, Text("notes", "a.txt"))],
        [reply("say")],
        [Message("assistant", (Thinking("hm"),), engine="chat")],
        [call("a", "b"), result("a", "seen", IMAGE), result("b")],
    ]
)
HISTORIES = st.lists(STEPS, max_size=6).map(lambda steps: [each for run in steps for each in run])


def plain(context):
    return adapted(context, frozenset({PLAIN})).messages


@given(HISTORIES)
def test_the_user_and_the_model_take_turns(history):
    roles = [message.role for message in plain([*history, prompt("next")])]
    assert roles == ["user", "assistant"] * (len(roles) // 2) + ["user"]


@given(HISTORIES, st.sampled_from([frozenset(), frozenset({PLAIN})]))
def test_a_prompt_after_an_adapted_history_is_sent_as_the_whole_would_be(history, repairs):
    new = prompt("next")
    loaded = adapted(history, repairs).messages
    assert adapted([*loaded, new], repairs).messages == adapted([*history, new], repairs).messages


def test_each_result_names_its_call():
    calls = (ToolCall("x", "Bash", {"command": "ls é"}), ToolCall("y", "patch", "free text"))
    history = [
        prompt("go"),
        reply("First this.", *calls),
        Message("tool", (ToolResult("y", (Text("no such file"),), is_error=True),)),
        result("x", "a.txt"),
    ]
    assert texts(plain(history))[1:] == [
        'First this.\n\n[Tool call 1: Bash]\n{"command": "ls é"}\n\n'
        "[Tool call 2: patch]\nfree text",
        "[Error of tool call 2]\n\nno such file\n\n[Result of tool call 1]\n\na.txt",
    ]


def test_a_results_image_stays_in_its_place():
    *_, last = plain([prompt("go"), call("a"), result("a", "seen", IMAGE), prompt("and?")])
    assert last.parts == (Text("[Result of tool call 1]\n\nseen"), IMAGE, Text("and?"))


def test_an_image_in_a_reply_is_left_out_with_a_note():
    sent = adapted([prompt("draw"), reply("here", IMAGE)], frozenset())
    assert IMAGE not in sent.messages[1].parts
    assert "no attachment in a reply" in sent.notes[0]


def test_no_remedy_is_offered_that_would_change_nothing():
    assert remedy([prompt("one"), reply("two"), prompt("three")], frozenset(), False) is None


def test_a_refused_system_role_is_cured_with_the_rest():
    found = remedy([prompt("one"), prompt("two")], frozenset(), True)
    assert found.name == NO_SYSTEM
    assert "system instructions" in found.effect and "joined" in found.effect
