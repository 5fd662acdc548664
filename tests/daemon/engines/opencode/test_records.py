"""Writing a history as opencode's records, and reading it from them."""

import json

from omni_daemon.engines.opencode import session_file, writer
from omni_daemon.engines.opencode.context import adapt
from omni_protocol.messages import Message, Opaque, Text, Thinking, ToolCall, ToolResult
from tests.support.samples import PIXEL

OWN = {"engine": "opencode", "model": "maker/model"}


def user(text):
    return Message("user", (Text(text),))


def reply(*parts):
    return Message("assistant", parts, **OWN)


def result(call_id, *content, is_error=False):
    return Message("tool", (ToolResult(call_id, content, is_error),))


def written(context):
    return writer.records(context, session_id="ses_1", cwd="/", agent="build", model="maker/model")


def read(folder, records, **info):
    path = folder / "export.json"
    path.write_text(json.dumps({"info": {"id": "ses_1", **info}, "messages": records}))
    return session_file.read(path)


def test_a_history_comes_back_with_its_ids_and_signatures(tmp_path):
    signed = Opaque({"before": "tool", "metadata": {"google": {"thoughtSignature": "b"}}})
    thought = Thinking("Hm.", '{"anthropic": {"signature": "a"}}')
    context = [
        Message("user", (Text("look"), PIXEL)),
        reply(thought, Text("Yes."), signed, ToolCall("1", "read", {}), ToolCall("2", "bash", {})),
        result("1", Text("an image"), PIXEL),
        result("2", Text("no"), is_error=True),
    ]
    back = read(tmp_path, written(context)).entries
    assert [(m.id, m.parts) for m in back] == [(m.id, m.parts) for m in context]


def test_results_are_put_in_the_order_of_their_calls():
    calls = reply(ToolCall("1", "a", {}), ToolCall("2", "b", {}))
    adapted = adapt([calls, result("2"), result("1")]).messages
    assert [message.result.call_id for message in adapted[1:]] == ["1", "2"]


def test_a_results_image_follows_it_unless_the_provider_takes_it_there():
    context = [reply(ToolCall("1", "read", {})), result("1", Text("an image"), PIXEL)]
    assert adapt(context, "anthropic/claude").messages == context
    *_, answer, moved = adapt(context, "ollama/llava").messages
    assert (answer.result.content, moved.parts[1:]) == ((Text("an image"),), (PIXEL,))


def test_a_call_with_free_text_gets_arguments():
    adapted = adapt([reply(ToolCall("1", "exec", "ls")), result("1")]).messages
    assert adapted[0].calls[0].input == {"input": "ls"}


def test_a_summary_is_followed_by_the_messages_that_it_keeps(tmp_path):
    texts = ["old", "older reply", "kept", "kept reply", "", "summary"]
    records = written([reply(Text(t)) if n % 2 else user(t) for n, t in enumerate(texts)])
    kept = records[2]["info"]["id"]
    records[4]["parts"] = [{"id": "prt_1", "type": "compaction", "tail_start_id": kept}]
    records[5]["info"]["summary"] = True
    *messages, compaction = read(tmp_path, records).entries
    assert [each.text for each in messages] == texts[:4]
    assert [each.text for each in compaction.replacement[1:]] == ["summary", *texts[2:4]]


def test_what_was_undone_is_left_out_and_counted(tmp_path):
    records = written([user("kept"), reply(Text("yes")), user("undone")])
    found = read(tmp_path, records, revert={"messageID": records[2]["info"]["id"]})
    assert (len(found.entries), found.skipped) == (2, {"undone message": 1})


def test_a_damaged_message_is_counted_and_the_rest_is_read(tmp_path):
    found = read(tmp_path, [{"info": 7}, *written([user("kept")])])
    assert (found.entries[0].text, found.skipped["damaged message"]) == ("kept", 1)


def test_other_json_is_not_taken_for_an_export(tmp_path):
    (path := tmp_path / "other.json").write_text('{"info": {"title": "API"}, "messages": []}')
    assert session_file.read(path) is None
