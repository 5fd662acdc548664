from msgspec.structs import replace

from omni_daemon.formats.anthropic_blocks import blocks_of, parts_of, split_results
from omni_protocol.messages import Attachment, Opaque, Text, Thinking, ToolCall, ToolResult

TEXT = {"type": "text", "text": "hi"}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
PDF = {"type": "base64", "media_type": "application/pdf", "data": "BBBB"}
REFERENCE = {
    "type": "tool_result",
    "tool_use_id": "c",
    "content": [{"type": "tool_reference", "tool_name": "Read"}],
}


def test_blocks_come_back_as_they_were():
    blocks = [
        {"type": "thinking", "thinking": "", "signature": "sig"},
        {"type": "redacted_thinking", "data": "xyz"},
        {"type": "tool_use", "id": "a", "name": "Read", "input": {"path": "x"}},
        {"type": "tool_result", "tool_use_id": "a", "content": "no", "is_error": True},
        {"type": "tool_result", "tool_use_id": "b", "content": [TEXT, IMAGE]},
        {"type": "document", "source": PDF, "title": "a.pdf"},
        {"type": "image", "source": {"type": "file", "file_id": "f"}},
        TEXT,
        IMAGE,
        REFERENCE,
    ]
    parts = parts_of(blocks)
    assert parts[:2] == (Thinking("", "sig"), Opaque(blocks[1]))
    assert parts[4] == ToolResult("b", (Text("hi"), Attachment("image/png", "AAAA")))
    assert blocks_of(parts) == blocks


def test_an_edited_result_is_not_restored():
    [(result, exact)], rest = split_results(parts_of([REFERENCE, TEXT]))
    assert rest == (Text("hi"),)
    [block] = blocks_of([replace(result, content=(Text("trimmed"),)), exact])
    assert block["content"] == "trimmed"


def test_nothing_is_written_that_the_api_refuses():
    [block] = blocks_of([Text(""), Thinking("unsigned"), ToolCall("a", "patch", "free text")])
    assert block["input"] == {"input": "free text"}
