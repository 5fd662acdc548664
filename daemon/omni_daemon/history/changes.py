"""Edited and trimmed copies of a message. A copy keeps the id until a caller stores it."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from omni_daemon.history.pairing import SUPPLIED
from omni_daemon.history.tokens import tokens_of
from omni_protocol.messages import (
    Attachment,
    Message,
    Opaque,
    Part,
    Role,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    is_attached,
    new_message_id,
    text_of,
)

TRIM_CHARACTERS = 800


def is_bound(part: Part) -> bool:
    """Says whether the part is bound to its history, as signed reasoning is.

    A provider accepts such a part only after exactly the messages that it was made after.
    """
    if isinstance(part, Opaque):
        return part.about is None and not is_state(part)
    return isinstance(part, Thinking)


def is_state(part: Part) -> bool:
    """Says whether the part holds an engine's state, such as its mode, which no model gets."""
    return isinstance(part, Opaque) and isinstance(part.data, dict) and [*part.data] == ["state"]


def unbound(message: Message) -> Message:
    """Returns the message without the parts that are bound to its history."""
    if not any(map(is_bound, message.parts)):
        return message
    return replace(message, parts=tuple(part for part in message.parts if not is_bound(part)))


def has_attachment(message: Message) -> bool:
    held = result.content if (result := message.result) else message.parts
    return any(isinstance(part, Attachment) for part in held)


def unattached(message: Message) -> Message:
    """Puts a few words in the place of each image and PDF, so that the model knows of the gap."""

    def as_words(part: Attachment) -> Text:
        return Text(f"[attachment left out: {part.name or part.media_type}]")

    def changed(part: Part) -> Part:
        if isinstance(part, ToolResult):
            content = (as_words(p) if isinstance(p, Attachment) else p for p in part.content)
            return replace(part, content=tuple(content))
        return as_words(part) if isinstance(part, Attachment) else part

    return replace(message, parts=tuple(map(changed, message.parts)))


def in_place_of(old: Message, tokens: int, new: Message) -> Message:
    """Keeps the size of `old`, since that is what the counts in the later replies include."""
    original = tokens if old.original_tokens is None else old.original_tokens
    return replace(new, original_tokens=original)


def supplied_result(content: tuple[Text | Attachment, ...]) -> ToolResult:
    return ToolResult(SUPPLIED + new_message_id(), content)


def with_inputs(message: Message, inputs: Sequence[dict[str, Any] | str]) -> Message:
    """Gives each of its tool calls the input in the same place."""
    if [call.input for call in message.calls] == list(inputs):
        return message
    each = iter(inputs)
    parts = unbound(message).parts
    changed = (replace(p, input=next(each)) if isinstance(p, ToolCall) else p for p in parts)
    return replace(message, parts=tuple(changed))


def edited(message: Message, text: str, role: Role) -> Message:
    """Replaces the text. Tool calls and attachments stay wherever the new role allows them."""
    words = (Text(text),) if text.strip() else ()
    result = message.result
    held = result.content if result else message.parts
    attached = tuple(
        part for part in held if isinstance(part, Text | Attachment) and is_attached(part)
    )
    parts: tuple[Part, ...]
    if result and role == "tool":
        parts = (replace(result, content=(*words, *attached)),)
    elif role == "tool":
        parts = (supplied_result((*words, *attached)),)
    elif role == "user":
        parts = (*attached, *words)
    elif role == message.role:
        kept = unbound(message).parts
        opaque = (part for part in kept if isinstance(part, Opaque) and not is_state(part))
        parts = (
            *opaque,
            *words,
            *(part for part in kept if isinstance(part, ToolCall | Attachment)),
        )
    else:
        parts = (*(part for part in attached if isinstance(part, Text)), *words)
    if role == message.role:
        state = (part for part in message.parts if is_state(part))
        return replace(message, parts=(*state, *parts) if parts else ())
    return Message(role, parts, id=message.id, time=message.time, literal=True)


def two_ends(text: str, keep: int) -> str:
    """Shortens a text to about `keep` characters by cutting out its middle."""
    half = keep // 2
    # The margin makes a second trim change nothing.
    if len(text) <= keep + 60:
        return text
    return f"{text[:half]}\n[… {len(text) - 2 * half} characters trimmed …]\n{text[-half:]}"


def trimmed(message: Message, keep: int) -> Message:
    """Keeps only the two ends of a long tool output, and removes attachments."""
    result = _trimmed(message, keep, "[attachment removed]")
    # An attached file can be shorter than the words that say it is gone.
    return result if tokens_of(result) <= tokens_of(message) else _trimmed(message, keep, "…")


def _trimmed(message: Message, keep: int, marker: str) -> Message:
    parts: list[Part] = []
    for part in message.parts:
        if isinstance(part, ToolResult):
            text = text_of(part.content)
            short = two_ends(text, keep)
            if short != text or any(isinstance(inner, Attachment) for inner in part.content):
                part = replace(part, content=(Text(short or marker),))
        if not is_attached(part):
            parts.append(part)
    return replace(message, parts=tuple(parts) or (Text(marker),))
