"""Replacing a text in all that the model gets of a message."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from omni_daemon.history.changes import unbound
from omni_daemon.history.patterns import Pattern
from omni_daemon.history.steps import Replacement
from omni_protocol import limits
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message, Part, Text, Thinking, ToolCall, ToolResult


class Replacer:
    def __init__(self, replacement: Replacement) -> None:
        self.replacement = replacement
        self.count = 0
        """How many occurrences it has replaced."""
        self._pattern = Pattern(replacement.old) if replacement.is_regex else None
        self._growth = 0
        if not replacement.old or self._is_in(""):
            message = "The text to replace must not be empty, nor match an empty text."
            raise OmniError("usage", message, "To add a message, use `insert`.")

    def covers(self, index: int) -> bool:
        return self.replacement.indexes is None or index in self.replacement.indexes

    def in_message(self, message: Message) -> Message:
        """Returns the very same message if the text is not in it."""
        before = self.count
        parts = tuple(map(self._in_part, message.parts))
        if self.count != before:
            return unbound(replace(message, parts=parts))
        # Reasoning is signed, so it can only be left out.
        is_thought = any(isinstance(p, Thinking) and self._is_in(p.text) for p in message.parts)
        return unbound(message) if is_thought else message

    def _is_in(self, text: str) -> bool:
        return bool(self._pattern.search(text)) if self._pattern else self.replacement.old in text

    def _in_text(self, text: str) -> str:
        old, new = self.replacement.old, self.replacement.new
        if self._pattern:
            changed, count = self._pattern.replace(new, text)
            self._grow(len(changed) - len(text))
        elif count := text.count(old):
            self._grow(count * (len(new) - len(old)))
            changed = text.replace(old, new)
        if not count or changed == text:
            return text
        self.count += count
        return changed

    def _grow(self, characters: int) -> None:
        self._growth += characters
        if self._growth > limits.TEXT_BYTES:
            message = f"Replacing would add over {limits.TEXT_BYTES:,} characters to the history."
            raise OmniError("too_large", message, "Replace a rarer text, or with a shorter one.")

    def _in_part(self, part: Part) -> Any:
        match part:
            case Text():
                text = self._in_text(part.text)
                # An engine's own record of an expansion would still hold the old text.
                return part if text is part.text else Text(text, part.name)
            case ToolResult():
                return replace(part, content=tuple(map(self._in_part, part.content)))
            case ToolCall():
                return replace(part, input=self._in_value(part.input))
        return part

    def _in_value(self, value: Any) -> Any:
        """The names of a tool's arguments stay, and a number stays a number where it can."""
        match value:
            case str():
                return self._in_text(value)
            case dict():
                return {key: self._in_value(inner) for key, inner in value.items()}
            case list():
                return list(map(self._in_value, value))
            case int() | float() if not isinstance(value, bool):
                text = self._in_text(digits := str(value))
                return value if text is digits else _as_number(text)
        return value


def _as_number(text: str) -> int | float | str:
    try:
        number: int | float = msgspec.json.decode(text, type=int | float)
    except msgspec.DecodeError:
        return text
    return number


def replaced(message: Message, replacers: Sequence[Replacer]) -> Message:
    for replacer in replacers:
        message = replacer.in_message(message)
    return message
