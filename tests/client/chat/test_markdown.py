import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from omni_client.chat.markdown import MarkdownStream
from omni_client.chat.rows import width
from omni_client.terminal import out

FRAGMENTS = [
    *("word ", "**", "*", "`", "\n", "\n\n", "\r\n", "- ", "1. ", "# ", "> ", "    ", "\t", "---"),
    *("```\n", "```python\n", "| a | b |\n", "|---|--:|\n", "[x](y)", "\x1b[2J", "\u202e"),
    *("日本語。" * 30, "long " * 70, "x" * 700),
]


def rendered(*pieces):
    stream, rows = MarkdownStream(), []
    for piece in pieces:
        rows += stream.feed(piece)
        stream.preview()
    return rows + stream.finish()


@settings(max_examples=60)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=14).map("".join), st.integers(17, 300))
def test_rows_do_not_depend_on_how_the_text_arrives(text, size):
    rows = rendered(text)
    assert rendered(*(text[at : at + size] for at in range(0, len(text), size))) == rows
    assert not re.search("[\x1b\u202e\r\n]", "".join(rows))
    for letter in "g語":
        assert "".join(rows).count(letter) == text.count(letter)


def test_markup_is_drawn_and_code_like_text_is_kept():
    text = (
        "## Title\n\n\n**Vec<T>** in __init__.py, a_b_c &amp; [docs](http://x/y)\n"
        "- one\n> said\n\n| k | n |\n|---|--:|\n| 日 | 1 |\n\n```\n  a **b**\n\n\n```\n\n"
        "    *p = *q;"
    )
    assert rendered(text) == [
        *("## Title", "", "Vec<T> in __init__.py, a_b_c &amp; docs (http://x/y)", "• one"),
        *("│ said", "", "k    n", "──────", "日   1", "", "```", "  a **b**", "", "", "```"),
        *("", "    *p = *q;"),
    ]


@pytest.mark.parametrize("unit", ["some **bold** words ", "日本語", "`", "x"])
def test_a_long_paragraph_settles_as_it_arrives(unit):
    stream = MarkdownStream()
    rows = stream.feed("Start " + unit * 3000)
    assert len(stream.preview()) <= 26
    assert rows and max(map(cell_len, rows)) <= width()


def test_a_string_keeps_its_colour_from_line_to_line(monkeypatch):
    monkeypatch.setattr(out, "has_colour", True)
    rows = rendered("```python\n", 'x = """\n', "if\n", '"""\n', "if x: pass\n", "```")
    assert rows[2] == "\x1b[33mif\x1b[0m"
    assert rows[4].startswith("\x1b[94mif\x1b[0m")
