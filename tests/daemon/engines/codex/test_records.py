"""From Codex's items to messages and back."""

from msgspec.structs import replace

from omni_daemon.engines.base import Target
from omni_daemon.engines.codex.reader import Reader
from omni_daemon.engines.codex.records import to_items
from omni_protocol.messages import Message, Opaque, Text, Thinking, ToolCall, ToolResult
from tests.support.codex import CODEX, IMAGE, assistant, user

SUMMARY = [{"type": "summary_text", "text": text} for text in ("One.", "Two.")]
PICTURE = {"type": "input_image", "image_url": f"data:image/png;base64,{IMAGE.data}"}
ITEMS = [
    {"type": "reasoning", "id": "rs_1", "summary": SUMMARY, "content": None}
    | {"encrypted_content": "sealed"},
    {"type": "web_search_call", "id": "ws_1", "action": {"type": "search", "query": "omni"}},
    {"type": "message", "id": "msg_1", "role": "assistant", "phase": "commentary"}
    | {"content": [{"type": "output_text", "text": "Looking."}]},
    {"type": "tool_search_call", "call_id": "a", "execution": "client", "arguments": {"q": "x"}},
    {"type": "function_call", "call_id": "b", "name": "f", "namespace": "n", "arguments": "{ }"},
    {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{broken"},
    {"type": "tool_search_output", "call_id": "a", "status": "completed", "execution": "client"}
    | {"tools": [{"name": "f"}]},
    {"type": "function_call_output", "call_id": "b", "output": [PICTURE | {"detail": "original"}]},
    {"type": "function_call_output", "call_id": "c", "output": "no"},
]


def read(items, reader=None):
    reader = reader or Reader()
    taken = [reader.take(item, {"id": f"m{number}"}) for number, item in enumerate(items)]
    return [message for messages in taken for message in messages] + reader.finish_reply()


def written(context):
    return [item for _, items in to_items(context) for item in items]


def test_items_come_back_as_they_were():
    assert written(read(ITEMS)) == ITEMS


def test_ids_go_with_the_reasoning_and_the_rest_stays():
    reply, *results = read(ITEMS)
    unsigned = tuple(
        part
        for part in reply.parts
        if not isinstance(part, Thinking) and not (isinstance(part, Opaque) and not part.about)
    )
    expected = [{name: item[name] for name in item if name != "id"} for item in ITEMS[2:]]
    assert written([replace(reply, parts=unsigned), *results]) == expected


def test_a_search_whose_result_was_edited_becomes_a_plain_call():
    reply, _, *results = read(ITEMS)
    items = written([reply, Message("tool", (ToolResult("a", (Text("None."),)),)), *results])
    kinds = [item["type"] for item in items if item.get("call_id") == "a"]
    assert kinds == ["function_call", "function_call_output"]


def test_a_second_output_of_one_call_is_kept_and_asks_for_a_rebuild():
    reader = Reader()
    late = read([*ITEMS, ITEMS[-1] | {"output": "later"}], reader)[-1]
    assert (late.role, late.text, late.synthetic, reader.exact) == ("user", "later", True, False)


def test_what_openai_would_refuse_is_left_out_with_a_note():
    adapted = CODEX.adapt([user("Hi"), *read(ITEMS[:1]), assistant("See", IMAGE)], Target())
    assert [each.text for each in adapted.messages] == [
        "Hi",
        "See\n\n[attachment left out: image/png]",
    ]
    assert len(adapted.notes) == 2


def test_reasoning_at_the_end_of_a_reply_is_left_out():
    adapted = CODEX.adapt([user("Hi"), *read([ITEMS[2], ITEMS[0]])], Target())
    assert [item["type"] for item in written(adapted.messages)] == ["message", "message"]


def test_reasoning_that_is_not_encrypted_goes_only_to_its_own_model():
    reply = replace(assistant("Hi"), parts=(Thinking("Hmm."), Text("Hi")), model="local")
    own, other = (CODEX.adapt([reply], Target(model=name)) for name in ("local", "gpt-5.5"))
    assert (own.messages, own.notes) == ([reply], [])
    assert other.messages[0].parts == (Text("Hi"),) and "not encrypted" in other.notes[0]


def test_an_id_that_openai_would_refuse_is_left_out():
    _, said = written(read([ITEMS[0], ITEMS[2] | {"id": "a/b"}]))
    assert "id" not in said


def test_another_engines_replies_get_a_phase():
    replies = [assistant("Looking.", ToolCall("1", "ls", {})), assistant("Done.", engine="claude")]
    assert [item.get("phase") for item in written(replies)] == ["commentary", None, "final_answer"]
