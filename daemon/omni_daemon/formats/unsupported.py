"""Naming a file that omni does not import, so that nobody sets out to repair it."""

import re

from omni_protocol.errors import OmniError

_FORMATS = (
    "omni imports the session files of Claude Code, Codex, Gemini CLI, opencode and pi, "
    "JSON or JSON Lines of OpenAI or Anthropic messages, and its own exports in the omni format."
)
# Each pattern is matched at the start of the file, read as text. The first match counts.
_OTHERS = {
    "a ZIP archive": r"PK\x03\x04",
    "a compressed file": r"\x1f\ufffd|\ufffd7zXZ|BZh\d|\(\ufffd/\ufffd",
    "a SQLite database": r"SQLite format 3",
    "a PDF": r"%PDF-",
    "an HTML page": r"\s*<(?i:!doctype html|html)",
    "an aider chat history": r"\s*# aider chat started at",
    "a ChatGPT export": r'\s*[\[{].*?"mapping"\s*:\s*\{\s*"[^"]*"\s*:\s*\{\s*"',
    "a claude.ai export": r'\s*[\[{].*?"chat_messages"\s*:\s*\[',
    "a ShareGPT data set": r'\s*[\[{].*?"from"\s*:\s*"(?:human|gpt)"',
    "a conversation in the form of Gemini's API": r'\s*[\[{].*?"parts"\s*:\s*\[\s*\{\s*"text"',
}


def name_of_format(opening: str) -> str | None:
    found = (name for name, pattern in _OTHERS.items() if re.match(pattern, opening, re.DOTALL))
    return next(found, None)


def unsupported(name: str, opening: str) -> OmniError:
    """`opening` is the start of the file, with U+FFFD for bytes that are not text."""
    if other := name_of_format(opening):
        message = f"{name} looks like {other}, which is not a format that omni reads."
    else:
        message = f"{name} is not a format that omni reads."
    return OmniError("unsupported", message, _FORMATS)
