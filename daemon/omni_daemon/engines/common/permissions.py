"""How a request for permission is put to a person, on every engine."""

import json

from omni_protocol.messages import Message, Text

_SUMMARY_LENGTH = 200


def one_line(text: str) -> str:
    """Joins the lines of a text, since the harmful part of a command may be in a later one."""
    line = " ".join(text.split())
    return line if len(line) <= _SUMMARY_LENGTH else line[: _SUMMARY_LENGTH - 1] + "…"


def as_json(arguments: object) -> str:
    return json.dumps(arguments, indent=2, ensure_ascii=False)


def denial(reason: str | None) -> str:
    """Returns what the model is told, where a tool's result can carry it."""
    return f"Permission was denied: {reason}" if reason else "Permission was denied."


def denial_message(reason: str) -> Message:
    """Gives the reason for a denial as a user message, where a tool's result cannot carry it."""
    return Message("user", (Text(f"I refused that: {reason}"),), synthetic=True, literal=True)
