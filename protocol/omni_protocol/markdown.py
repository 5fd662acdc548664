"""Markdown that both exports and editors are given."""

import re


def fenced(text: str, language: str = "") -> str:
    """Returns a code block whose fence is longer than any run of backticks in `text`."""
    longest = max(map(len, re.findall("`{3,}", text)), default=2)
    fence = "`" * (longest + 1)
    return f"{fence}{language}\n{text}\n{fence}"
