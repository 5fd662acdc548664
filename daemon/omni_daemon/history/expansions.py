"""Rules for expansions: the parts that an engine added to a prompt, such as an `@file`."""

import re
from collections.abc import Iterable
from typing import TypeVar

from msgspec.structs import replace

from omni_protocol.messages import Attachment, Message, Part, Text, expansion_of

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
    """Returns the prompt's expansions, less those that its new text no longer names."""

    def is_named(name: str | None, words: str) -> bool:
        return bool(name and re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", words))

    old = prompt.own_text
    added = expansions_in(prompt)
    gone = [part for part in added if is_named(part.name, old) and not is_named(part.name, text)]
    # A part that the old text does not name was brought in by one that it does, such as a command.
    return [part for part in added if not gone or is_named(part.name, text)]
