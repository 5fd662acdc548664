"""One form for a conversation, whichever API carried it, so that any two can be compared."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal, Protocol

from msgspec import Struct

from omni_daemon.history import markup
from omni_protocol.messages import (
    Attachment,
    Expansion,
    Part,
    Role,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)

# Claude Code puts these inside prompts and tool results, some of them in its transcript too.
_REMINDER = re.compile(r"\n*<system-reminder>.*?</system-reminder>\n*", re.DOTALL)
# This is a message of the conversation, although it is sent inside a reminder.
_NOTIFICATION = re.compile(r"<task-notification>.*</task-notification>", re.DOTALL)


class Item(Struct, frozen=True, repr_omit_defaults=True):
    role: Role
    kind: Literal["text", "thinking", "attachment", "call", "result"]
    content: str
    """Text, an attachment's base64, or a call's arguments."""
    id: str | None = None
    """This is the id that a call and its result share, or the signature of thinking."""
    name: str | None = None
    """A tool's name, or an attachment's media type."""


class HasParts(Protocol):
    @property
    def role(self) -> Role: ...
    @property
    def parts(self) -> Iterable[Part]: ...


def flatten(messages: Iterable[HasParts]) -> list[Item]:
    """Returns what `Request.items` holds when the model gets these messages.

    Opaque parts are left out.
    """
    return [
        item for message in messages for part in message.parts for item in items(message.role, part)
    ]


def recounts(got: Iterable[Item], expected: Iterable[Item]) -> bool:
    """Checks that a history which was given as text has all that was said, in order."""
    words = (word for item in got for word in item.content.split())
    said = (word for item in expected if item.kind == "text" for word in item.content.split())
    return all(word in words for word in said)


def items(role: Role, part: Part) -> Iterator[Item]:
    match part:
        case Text(expansion=Expansion(engine="claude", before=True)):
            pass  # Claude Code sends what a prompt named with @ in reminders, which are left out.
        case Text() if text := _plain(part.text):
            yield Item(role, "text", text)
        case Thinking():
            yield Item("assistant", "thinking", part.text, part.signature)
        case Attachment():
            yield Item(role, "attachment", part.data, name=part.media_type)
        case ToolCall():
            yield Item("assistant", "call", _canonical(part.input), part.id, part.name)
        case ToolResult():
            texts = (_plain(each.text) for each in part.content if isinstance(each, Text))
            yield Item("tool", "result", "\n\n".join(filter(None, texts)), part.call_id)
            for each in part.content:
                if isinstance(each, Attachment):
                    yield from items("tool", each)


def _plain(text: str) -> str:
    if text.startswith(markup.LOCAL):
        return ""  # A command that Claude Code ran itself is a note in the history, and no message.
    text = markup.plain_words(text)
    # Engines add a newline where they join two messages, and take one off a tool's output.
    return _REMINDER.sub(lambda found: "".join(_NOTIFICATION.findall(found[0])), text).rstrip("\n")


def _canonical(arguments: dict[str, Any] | str) -> str:
    if isinstance(arguments, str):
        return arguments
    return json.dumps(arguments, sort_keys=True, ensure_ascii=False)
