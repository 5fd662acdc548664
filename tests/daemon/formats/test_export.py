import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from omni_daemon.features.chat_files.chat_file import ChatFile
from omni_daemon.formats import markdown
from omni_daemon.formats.anthropic import ANTHROPIC
from omni_daemon.formats.openai import OPENAI
from omni_protocol.messages import (
    Attachment,
    Clear,
    Message,
    Note,
    Opaque,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)

FILES = (Attachment("image/png", "AAAA"), Attachment("application/pdf", "BBBB", "a.pdf"))
CALLS = (ToolCall("a", "read", {"path": "é"}), ToolCall("b", "list", {}))
CONTEXT = [
    Message("user", (Text("Look."), *FILES)),
    Message("assistant", CALLS),
    Message("tool", (ToolResult("a", (Text("A"),)),)),
    Message("tool", (ToolResult("b", (Text("B"),)),)),
    Message("assistant", (Text("Done."),)),
]


@pytest.mark.parametrize("form", [OPENAI, ANTHROPIC], ids=lambda form: form.name)
def test_an_export_reads_back_the_same(tmp_path, form):
    path = tmp_path / "export.json"
    path.write_text(json.dumps(form.export(CONTEXT, "Be brief.")))
    file = ChatFile.read(path)
    assert (file.form, file.system) == (form, "Be brief.")
    assert [(m.role, m.parts) for m in file.messages] == [(m.role, m.parts) for m in CONTEXT]


def test_only_anthropics_own_reasoning_is_exported_to_it():
    no_blocks = (Opaque({"type": "note"}, about="m1"), Opaque({"layouts": []}))
    parts = (Thinking("hm", "signed"), *no_blocks, Text("Yes."))
    context = [Message("assistant", parts, engine=engine) for engine in ("claude", "codex")]
    own, foreign = ANTHROPIC.export(context)["messages"]
    assert [block["type"] for block in own["content"]] == ["thinking", "text"]
    assert foreign["content"] == "Yes."
    assert [record["content"] for record in OPENAI.export(context)["messages"]] == ["Yes."] * 2


def test_markdown_quotes_prose_and_fences_tool_output():
    entries = [Message("user", (Text("Hi\n\n*you*"),)), Clear(), CONTEXT[2]]
    assert markdown.export(entries, "A title") == (
        "# A title\n\n## 0. User\n\n> Hi\n>\n> *you*\n\n**The context was cleared.**\n\n"
        "## 1. Tool\n\n**Result**\n\n```\nA\n```\n"
    )


PIECES = ["\n", "\r", "```", "````", "~~~", "## 9. User", "---", "<!--", "<b>", "![a](b)", "[a]: b"]


@given(st.lists(st.sampled_from([*PIECES, "word", " ", "\t", "\\", "`"]), min_size=1).map("".join))
def test_no_text_breaks_the_structure_of_markdown(text):
    said = (Thinking(text), Text(text), ToolCall("a", text, text), Attachment("a/b", "", text))
    entries = [
        Message("assistant", said, model=text),
        Message("tool", (ToolResult("a", (Text(text),)),)),
        Note("aside", text),
        Message("user", (Text("end"),)),
    ]
    found = {}
    tokens = MarkdownIt().parse(markdown.export(entries, text, text), found)
    headings = [token.tag for token in tokens if (token.type, token.level) == ("heading_open", 0)]
    assert headings == ["h1", "h2", "h2", "h2", "h2"]
    kinds = {each.type for token in tokens for each in (token, *(token.children or ()))}
    assert not kinds & {"html_block", "html_inline", "image"}
    assert not found.get("references")
