"""Changed copies of a message. Each keeps the id; a caller that stores one gives it a new id."""

from msgspec.structs import replace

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
    text_of,
)

TRIM_CHARACTERS = 800


def is_bound(part: Part) -> bool:
    """Whether the part is valid only after the exact history that it was made after."""
    return isinstance(part, Thinking) or (isinstance(part, Opaque) and part.about is None)


def unbound(message: Message) -> Message:
    if not any(map(is_bound, message.parts)):
        return message
    return replace(message, parts=tuple(part for part in message.parts if not is_bound(part)))


def edited(message: Message, text: str, role: Role) -> Message:
    """With other text. Calls and attachments stay wherever the role allows them."""
    words = (Text(text),) if text.strip() else ()
    result = message.result
    held = result.content if result else message.parts
    attached = tuple(
        part for part in held if isinstance(part, Text | Attachment) and is_attached(part)
    )
    parts: tuple[Part, ...]
    if result and role == "tool":
        parts = (replace(result, content=(*words, *attached)),)
    elif role == "user":
        parts = (*attached, *words)
    elif role == message.role:
        kept = unbound(message).parts
        opaque = (part for part in kept if isinstance(part, Opaque))
        parts = (
            *opaque,
            *words,
            *(part for part in kept if isinstance(part, ToolCall | Attachment)),
        )
    else:
        parts = (*(part for part in attached if isinstance(part, Text)), *words)
    if role == message.role:
        return replace(message, parts=parts)
    return Message(role, parts, id=message.id, time=message.time, literal=True)


def two_ends(text: str, keep: int) -> str:
    half = keep // 2
    # The margin makes a second trim change nothing.
    if len(text) <= keep + 60:
        return text
    return f"{text[:half]}\n[… {len(text) - 2 * half} characters trimmed …]\n{text[-half:]}"


def trimmed(message: Message, keep: int) -> Message:
    """With only the two ends of a long tool output, and without attachments."""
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
