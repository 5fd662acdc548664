from hypothesis import given
from hypothesis import strategies as st

from omni_daemon.history.pairing import REMOVED, paired
from omni_daemon.history.tool_ids import with_valid_tool_ids
from omni_protocol.messages import Message, Text, ToolCall, ToolResult
from tests.support.messages import call, prompt, result

IDS = st.sampled_from(["", "call_0", "a.b"])
MESSAGES = st.one_of(
    st.builds(lambda: Message("user", (Text("go"),))),
    st.lists(IDS, min_size=1, max_size=3).map(
        lambda ids: Message("assistant", tuple(ToolCall(each, "tool", {}) for each in ids))
    ),
    IDS.map(lambda call_id: Message("tool", (ToolResult(call_id, ()),))),
)


@given(st.lists(MESSAGES, max_size=8))
def test_each_call_gets_its_own_id_and_one_result_even_if_ids_repeat(history):
    context = with_valid_tool_ids(paired(history)[0])
    waiting, seen = set(), []
    for message in context:
        if message.result:
            waiting.remove(message.result.call_id)
        else:
            assert not waiting
            waiting = {call.id for call in message.calls}
            seen += [call.id for call in message.calls]
    assert not waiting and len(set(seen)) == len(seen) and all(seen)
    assert len({message.id for message in context}) == len(context)


def test_a_call_with_no_result_gets_a_placeholder():
    repaired, placeholders, _ = paired([call("a", "b"), result("a")])
    assert (repaired[2].result.call_id, repaired[2].text, placeholders) == ("b", REMOVED, 1)


def test_a_placeholder_is_the_same_each_time():
    history = [call("a")]
    assert paired(history) == paired(history)


def test_a_result_with_no_call_is_left_out():
    question = prompt("go")
    assert paired([question, result("a")]) == ([question], 0, 1)


def test_a_late_result_moves_up_to_its_call():
    made, question, answer = call("a"), prompt("meanwhile"), result("a")
    assert paired([made, question, answer]) == ([made, answer, question], 0, 0)
