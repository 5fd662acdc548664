"""Tool calls and results are summarised in the same terms, whichever engine made them."""

import json

import pytest

from omni_daemon.engines.tool_summaries import edits_of, summarise_call, summarise_result
from omni_daemon.store.chain import pack
from omni_daemon.store.transcripts import shown_message
from omni_protocol.messages import Message, Text, ToolCall, ToolResult
from omni_protocol.requests.edits import Edit

PATCH = "*** Begin Patch\n*** Update File: /p/a.py\n@@\n-old\n+new\n*** End Patch"
COMMAND = (
    "Chunk ID: 9b27c9\nWall time: 0.1 seconds\nProcess exited with code {}\n"
    "Original token count: 2\nOutput:\n"
)
REPLACEMENT = {"old_string": "old", "new_string": "new"}


def summary(name, arguments):
    return summarise_call(ToolCall("c", name, arguments))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Edit", {"file_path": "/p/a.py", **REPLACEMENT}),
        ("MultiEdit", {"file_path": "/p/a.py", "edits": [REPLACEMENT]}),
        ("edit", {"filePath": "/p/a.py", "oldString": "old", "newString": "new"}),
        ("apply_patch", PATCH),
        ("apply_patch", {"input": PATCH}),
        ("apply_patch", {"patchText": PATCH}),
        ("exec", f"await tools.apply_patch({json.dumps(PATCH)})"),
    ],
)
def test_an_edit_has_its_diff(name, arguments):
    found = summary(name, arguments)
    assert (found.diff[-2:], found.added, found.removed) == (("-old", "+new"), 1, 1)


@pytest.mark.parametrize(
    ("name", "arguments", "kind", "subject"),
    [
        ("Bash", {"command": "ls\npwd"}, "execute", "ls"),
        ("Grep", {"path": "/p", "pattern": "needle"}, "search", "needle"),
        ("write_file", {"content": "x", "file_path": "/p/a.py"}, "edit", "/p/a.py"),
        ("apply_patch", PATCH, "edit", "edit /p/a.py"),
        ("exec", 'await tools.exec_command({cmd: "echo \\"a\\""})', "other", 'echo "a"'),
        ("mcp__x__y", {"path": 3}, "other", ""),
    ],
)
def test_a_call_has_a_kind_and_a_subject(name, arguments, kind, subject):
    found = summary(name, arguments)
    assert (found.kind, found.subject) == (kind, subject)


def test_a_long_diff_is_cut_but_counted_whole():
    found = summary("Write", {"file_path": "a", "content": "line\n" * 5000})
    assert (len(found.diff), found.more_diff_lines, found.added) == (24, 4976, 5000)


def test_deeply_nested_edits_are_read():
    arguments = REPLACEMENT
    for _ in range(2000):
        arguments = {"edits": [arguments]}
    assert summary("x", arguments).diff == ("-old", "+new")


@pytest.mark.parametrize(
    "text",
    [
        "a\n\nb\nc\nd",
        "Script completed\nWall time 0.1 seconds\nOutput:\na\nb\nc",
        "Exit code: 0\nWall time: 0 seconds\nOutput:\na\nb\nc",
        COMMAND.format(0) + "a\nb\nc",
        "<untrusted_context>\nOutput: \na\nb\nc</untrusted_context>",
    ],
)
def test_a_result_starts_with_the_tools_own_output(text):
    assert summarise_result(ToolResult("c", (Text(text),))) == ("a", "b", "c")


def test_a_result_keeps_its_failure_and_loses_its_footer():
    def lines(text):
        return summarise_result(ToolResult("c", (Text(text),)))

    assert lines(COMMAND.format(3) + "a") == ("Process exited with code 3", "a")
    assert lines("<untrusted_context>\nOutput: a\nProcess Group PGID: 7\n</untrusted_context>") == (
        "a",
    )


def test_only_a_brief_message_has_summaries():
    message = Message("assistant", (ToolCall("c", "Bash", {"command": "ls"}),))
    assert shown_message(message, 0, brief=True).call_summaries["c"].kind == "execute"
    assert not shown_message(message, 0, brief=False).call_summaries


def test_nested_edits_belong_to_the_calls_file():
    edits = [REPLACEMENT, {"old_string": "x", "new_string": ""}]
    assert edits_of(ToolCall("c", "MultiEdit", {"file_path": "a.py", "edits": edits})) == [
        Edit(path="a.py", old="old", new="new"),
        Edit(path="a.py", old="x", new=""),
    ]
    assert edits_of(ToolCall("c", "mcp__notes__swap", REPLACEMENT)) == []


def test_a_patch_gives_an_edit_for_each_hunk_of_each_file():
    patch = (
        "*** Begin Patch\n*** Add File: new.py\n+one\n*** Delete File: gone.py\n"
        "*** Update File: a.py\n*** Move to: b.py\n@@ def f():\n kept\n-old\n+new\n@@\n\n+more\n"
        "*** End of File\n*** End Patch"
    )
    assert edits_of(ToolCall("c", "exec", f"await tools.apply_patch({json.dumps(patch)})")) == [
        Edit(path="new.py", old=None, new="one\n"),
        Edit(path="a.py", old="kept\nold\n", new="kept\nnew\n"),
        Edit(path="a.py", old="\n", new="\nmore\n"),
    ]


def test_a_plans_line_has_the_command_and_its_output_without_their_wrapping():
    call = ToolCall("c", "exec", 'const out = await tools.exec_command({cmd: "make"});\ntext(out)')
    output = Text("Script completed\nWall time 0.1 seconds\nOutput:\n"), Text("built\nmore")
    step = Message("assistant", (Text("Next."), call)), Message("tool", (ToolResult("c", output),))
    assert [pack(message).row.preview for message in step] == ["Next. → exec make", "built"]
