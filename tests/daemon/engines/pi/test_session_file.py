import json

import pytest

from omni_daemon.engines.pi import session_file, writer
from omni_daemon.engines.pi.adapter import PiAdapter
from omni_daemon.engines.pi.context import adapt
from omni_daemon.history.changes import unbound
from omni_protocol.messages import Attachment, Message, Text, Thinking, ToolCall, ToolResult

HEADER = {"type": "session", "version": 3, "id": "s", "cwd": "/project"}
SIGNED = [
    {"type": "thinking", "thinking": "hm", "thinkingSignature": "signed"},
    {"type": "text", "text": "so", "textSignature": "msg_1"},
    {"type": "toolCall", "id": "call_1|fc_1", "name": "bash", "arguments": {"command": "ls"}},
]


def entry(name, parent, kind="message", **fields):
    return {"type": kind, "id": name, "parentId": parent, **fields}


def said(name, parent, role="user", **fields):
    return entry(name, parent, message={"role": role, "content": name, **fields})


@pytest.fixture
def read(tmp_path):
    def read(*lines, header=HEADER):
        rows = [line if isinstance(line, str) else json.dumps(line) for line in (header, *lines)]
        (tmp_path / "file").write_text("\n".join(rows))
        return session_file.read(tmp_path / "file")

    return read


@pytest.fixture
def signed(read):
    origin = {"api": "openai-responses", "provider": "openai", "model": "gpt"}
    reply = said("a", None, "assistant", content=SIGNED, **origin)
    return read(reply, said("b", "a", "toolResult", toolCallId="call_1|fc_1")).entries


def texts(messages):
    return [message.text for message in messages]


def test_the_conversation_is_the_branch_of_the_last_entry(read):
    found = read(said("a", None), said("left", "a"), said("b", "a"))

    assert texts(found.entries) == ["a", "b"]
    assert found.skipped == {"message on another branch": 1}


def test_a_compaction_keeps_its_messages_under_their_ids(read):
    compaction = entry("c", "b", "compaction", summary="In short", firstKeptEntryId="b")
    _, kept, found = read(said("a", None), said("b", "a"), compaction).entries

    summary, *rest = found.replacement
    assert summary.synthetic and summary.text.endswith("<summary>\nIn short\n</summary>")
    assert rest == [kept]


def test_the_first_format_is_a_list_whose_compactions_count_lines(read):
    lines = [{"type": "message", "message": {"role": "user", "content": word}} for word in "ab"]
    compaction = {"type": "compaction", "summary": "s", "firstKeptEntryIndex": 2}
    *messages, found = read(*lines, compaction, header=HEADER | {"version": 1}).entries

    assert texts(messages) == ["a", "b"]
    assert texts(found.replacement[1:]) == ["b"]


def test_edits_of_the_context_are_applied(read):
    dropped = entry("c", "b", "context_edit", targetId="a", replacement=None)
    changed = entry("d", "c", "context_edit", targetId="b", replacement={"content": "new"})

    assert texts(read(said("a", None), said("b", "a"), dropped, changed).entries) == ["new"]


def test_a_reply_that_pi_never_sends_is_left_out(read):
    found = read(said("a", None), said("b", "a", "assistant", stopReason="aborted"))

    assert (texts(found.entries), found.skipped) == (["a"], {"failed or cancelled reply": 1})


def test_a_damaged_line_does_not_lose_what_came_before(read):
    assert texts(read(said("a", None), '{"type": "mess', said("c", "b")).entries) == ["a", "c"]


def test_entries_that_are_each_others_parents_are_read_once(read):
    assert texts(read(said("a", "b"), said("b", "a")).entries) == ["a", "b"]


def test_a_users_shell_command_reads_as_the_model_got_it(read):
    ran = said("a", None, "bashExecution", command="false", exitCode=1)
    hidden = said("b", "a", "bashExecution", command="true", excludeFromContext=True)

    assert texts(read(ran, hidden).entries) == [
        "Ran `false`\n(no output)\n\nCommand exited with code 1"
    ]


def test_another_programs_file_is_not_read(read):
    assert read(header={"type": "session_meta", "payload": {}}) is None


def test_signatures_and_item_ids_go_back_to_the_model_that_made_them(signed):
    reply, result = writer.records(adapt(signed, "openai/gpt").messages)

    assert (reply["provider"], reply["content"]) == ("openai", SIGNED)
    assert result["toolCallId"] == "call_1|fc_1"


def test_an_edit_of_the_history_leaves_out_the_item_ids_with_the_reasoning(signed):
    reply, result = writer.records(adapt([*map(unbound, signed)], None).messages)

    assert "Signature" not in json.dumps(reply["content"])
    assert reply["content"][-1]["id"] == result["toolCallId"] == "call_1"


def test_another_model_is_not_shown_the_reasoning(signed):
    reply, _ = adapt(signed, "anthropic/claude").messages

    assert not any(isinstance(part, Thinking) for part in reply.parts)


@pytest.mark.parametrize("content", [(), (Text(" "),)])
def test_an_empty_error_is_given_words(content):
    call = Message("assistant", (ToolCall("c", "bash", {}),))
    result = Message("tool", (ToolResult("c", content, is_error=True),))

    assert adapt([call, result], None).messages[1].text == "(no output)"


def test_a_written_history_is_read_back_under_its_ids(tmp_path):
    image = Attachment("image/png", "AAAA")
    history = [
        Message("user", (Text("look"), image), literal=True),
        Message("assistant", (ToolCall("c1", "Bash", {"a": 1}),), engine="claude", model="opus"),
        Message("tool", (ToolResult("c1", (Text("out"), image), is_error=True),)),
    ]
    writer.write_session(tmp_path / "file", "s", "/project", history)

    assert session_file.read(tmp_path / "file").entries == history


def test_a_directorys_sessions_are_told_by_their_headers(tmp_path):
    folder = tmp_path / ".pi/agent/sessions/--a-b--"
    for name, cwd in ("one.jsonl", "/a/b"), ("two.jsonl", "/a-b"):
        writer.write_session(folder / name, name, cwd, [])

    found = PiAdapter().session_files({"HOME": str(tmp_path)}, "/a/b")
    assert list(found) == [folder / "one.jsonl"]
