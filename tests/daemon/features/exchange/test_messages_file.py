import gzip
import json

import pytest

from omni_daemon.features.exchange.worker import messages_file
from omni_protocol.errors import OmniError
from omni_protocol.messages import ToolCall

HI, HELLO = {"role": "user", "content": "Hi é"}, {"role": "assistant", "content": "Hello"}
BYE = {"role": "user", "content": "Bye"}
SAID = [("user", "Hi é"), ("assistant", "Hello")]


def lines(*values, end="\n", **options):
    return "".join(json.dumps(value, ensure_ascii=False, **options) + end for value in values)


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "file"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return messages_file.read(path)

    return read


def said(conversation):
    return [(message.role, message.text) for message in conversation.entries]


def problem_of(read, content):
    with pytest.raises(OmniError) as raised:
        read(content)
    return raised.value.problem


@pytest.mark.parametrize(
    "content",
    [
        lines(HI, HELLO),
        lines(HI, HELLO).rstrip(),
        lines(HI, HELLO, end="\r\n\r\n"),
        lines(HI, HELLO, indent=2),
        lines(HI, HELLO).encode("utf-8-sig"),
        lines(HI, HELLO).encode("utf-16"),
        lines({"time": 1, "message": HI}, {"choices": [{"message": HELLO}]}),
        lines({"messages": [HI, HELLO]}),
        lines({"messages": [HI]}, {"choices": [{"message": HELLO}]}),
        lines([HI], [HI, HELLO]),
    ],
)
def test_lines_are_read_as_people_save_them(read, content):
    assert said(read(content)) == SAID


def test_one_line_is_a_conversation(read):
    assert said(read(lines(HI))) == SAID[:1]


@pytest.mark.parametrize("first", [{"role": "system", "content": "Be"}, {"system": "Be"}])
def test_a_line_may_hold_the_system_prompt(read, first):
    assert read(lines(first, HI)).system == "Be"


@pytest.mark.parametrize(
    ("call", "result"),
    [
        (
            [HELLO | {"tool_calls": [{"id": "c", "function": {"name": "ls", "arguments": "{}"}}]}],
            {"role": "tool", "tool_call_id": "c", "content": "out"},
        ),
        (
            [HELLO | {"content": [{"type": "tool_use", "id": "c", "name": "ls", "input": {}}]}],
            HI | {"content": [{"type": "tool_result", "tool_use_id": "c", "content": "out"}]},
        ),
        (
            [HELLO, {"type": "function_call", "call_id": "c", "name": "ls", "arguments": "{}"}],
            {"type": "function_call_output", "call_id": "c", "output": "out"},
        ),
    ],
)
def test_calls_and_results_are_read_in_each_form(read, call, result):
    _, reply, output = read(lines(HI, *call, result)).entries
    assert reply.calls == [ToolCall("c", "ls", {})]
    assert (output.result.call_id, output.text) == ("c", "out")


def test_other_lines_are_counted(read):
    found = read(lines({"started": 1}, HI, {"type": "reasoning", "content": []}, HELLO))
    assert (said(found), found.skipped) == (SAID, {"line that is not a message": 2})


def test_a_file_that_grows_keeps_its_ids(read):
    before, after = read(lines(HI, HELLO)).entries, read(lines(HI, HELLO, BYE)).entries
    assert [each.id for each in before] == [each.id for each in after[:2]]


def test_several_conversations_are_not_joined(read):
    problem = problem_of(read, lines({"messages": [HI, HELLO]}, {"messages": [BYE, HELLO]}))
    assert "several conversations" in problem.message and "sed -n 2p" in problem.hint


@pytest.mark.parametrize(
    ("content", "place"),
    [
        (lines(HI, HELLO)[:-5], "line 2, column"),
        (lines(HI)[:-2] + "\n" + lines(HELLO), "line 1, column"),
        (lines(HI, HELLO)[5:], "line 1, column"),
        (lines(HI, HELLO, end=",\n"), "line 1, column"),
        (lines(HI) + "\n" + lines(BYE | {"role": "robot"}), "line 3, messages[1]: its role"),
        (lines(HI, {"role": "assistant"}), 'line 2, messages[1]: it has no "content"'),
        (lines(HI).encode() + b'{"role": "user", "content": "\xe9"}', "line 2: the text is not"),
        (json.dumps([HI, HELLO], indent=1)[:-20], "line 8, column"),
        ("[{'role': 'user', 'content': 'Hi'}]", "line 1, column 3"),
        ('{"format": "omni", "version": 1,\n"session": {', "line 2, column"),
    ],
)
def test_a_damaged_file_of_a_known_format_says_where(read, content, place):
    assert place in problem_of(read, content).message


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (
            lines([{"mapping": {"a": {"message": {"author": {"role": "user"}}}}}]),
            "a ChatGPT export",
        ),
        ('[{"mapping": {"a": {"message": {"author": {"role": "us', "a ChatGPT export"),
        (lines([{"chat_messages": [{"sender": "human"}]}]), "a claude.ai export"),
        (lines({"conversations": [{"from": "human", "value": "Hi"}]}), "ShareGPT"),
        (lines({"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}), "Gemini's API"),
        ("\n# aider chat started at 2025-01-01\n\n#### Hi\n" + lines(HI), "an aider chat history"),
        (b"PK\x03\x04\xff\xfe", "a ZIP archive"),
        (gzip.compress(lines(HI).encode(), mtime=0), "a compressed file"),
        (lines({"name": "package", "version": "1.0"}), "file is not"),
        (lines({"level": "info", "message": "up"}, {"level": "info"}), "file is not"),
        (lines([{"name": "Ann", "role": "user"}]), "file is not"),
        ("[INFO] started\n", "file is not"),
        ("# Notes\n\nrole: user\n", "file is not"),
        (b"\x89PNG\r\n\x1a\n\x00\xff", "file is not"),
    ],
)
def test_another_format_is_named_and_not_blamed(read, content, name):
    problem = problem_of(read, content)
    assert name in problem.message and "not a format that omni reads" in problem.message
    assert "JSON Lines" in problem.hint
