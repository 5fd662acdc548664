"""Rules for expansions: the parts that an engine added to a prompt, such as an `@file`."""

import re
from collections.abc import Iterable
from os.path import basename
from typing import TypeVar

from msgspec.structs import replace

from omni_protocol.messages import Attachment, Message, Part, Text, ToolResult, expansion_of

P = TypeVar("P", bound=Part)


def expansions_in(message: Message) -> list[Text | Attachment]:
    return [
        part for part in message.parts if isinstance(part, Text | Attachment) and part.expansion
    ]


def with_expansions(message: Message, added: Iterable[Part]) -> Message:
    """Adds the parts, and puts each expansion on its side of the person's words."""

    def place(part: Part) -> int:
        expansion = expansion_of(part)
        return 0 if expansion is None else -1 if expansion.before else 1

    return replace(message, parts=tuple(sorted((*message.parts, *added), key=place)))


def as_typed(message: Message) -> Message:
    return replace(message, parts=tuple(part for part in message.parts if not expansion_of(part)))


def as_attachment(part: P) -> P:
    """Turns an expansion into an ordinary attachment, which every engine takes."""
    if isinstance(part, Text | Attachment) and part.expansion:
        return replace(part, expansion=None)
    if isinstance(part, ToolResult):  # No engine puts one there, but somebody's export might.
        return replace(part, content=tuple(map(as_attachment, part.content)))
    return part


def with_attachments(message: Message) -> Message:
    """Turns each of the message's expansions into an ordinary attachment."""
    return replace(message, parts=tuple(map(as_attachment, message.parts)))


def to_send_again(prompt: Message, engine: str) -> Message:
    """Returns a prompt that was expanded before, as an engine of this kind must now be given it.

    The engine that expanded it will do so afresh. Any other gets what the first one added.
    """
    makers = {part.expansion.engine for part in expansions_in(prompt) if part.expansion}
    if makers <= {engine} and not prompt.literal:
        return as_typed(prompt)
    # An engine must not act on an `@name` or a `$name` that is inside a file.
    return replace(with_attachments(prompt), literal=True)


def still_wanted(prompt: Message, text: str) -> list[Text | Attachment]:
    """Returns those of the prompt's expansions that its new text still asks for."""

    def is_named(part: Text | Attachment) -> bool:
        name = part.name or ""
        # A command's text was made for its arguments, so it suits no other words.
        if not name or (name.startswith("/") and prompt.own_text.startswith("/")):
            return False
        return bool(re.search(rf"(?<![\w-]){re.escape(basename(name))}(?![\w-])", text))

    is_same = text.strip() == prompt.own_text.strip()
    return [part for part in expansions_in(prompt) if is_same or is_named(part)]
