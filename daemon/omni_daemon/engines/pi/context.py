"""Adapts a context to what pi will deliver. It does no I/O."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from omni_daemon.engines.base import Adapted
from omni_daemon.engines.pi.expansions import as_delivered
from omni_daemon.engines.pi.reader import call_id
from omni_daemon.engines.pi.records import Origin
from omni_daemon.history.tool_ids import with_valid_tool_ids
from omni_protocol.messages import (
    Attachment,
    Message,
    Opaque,
    Part,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)

# This is the least that the common APIs take, and pi cuts longer ids for some.
_ID_LENGTH = 40
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_NO_OUTPUT = "(no output)"
_ONLY_AN_IMAGE = "(see attached image)"


def adapt(context: Sequence[Message], model: str | None) -> Adapted:
    """`model` is the full name that pi reported, or None before it has been asked."""
    notes: list[str] = []
    messages = with_valid_tool_ids(context, _ID_LENGTH)
    if messages != list(context):
        notes.append("Tool call ids or names are changed to ones that pi's providers accept.")
    mended = [mend(message, notes, model) for message in messages]
    if not all(message.parts for message in mended):
        notes.append("A message with nothing to send is left out.")
    return Adapted([message for message in mended if message.parts], list(dict.fromkeys(notes)))


def mend(message: Message, notes: list[str], model: str | None = None) -> Message:
    """Returns one message as the model gets it. What was changed is added to `notes`."""
    parts: tuple[Part, ...]
    if result := message.result:
        parts = (_mend_result(result, notes),)
    elif message.role == "user":
        parts = _text_and_images(as_delivered(message.parts), notes)
    else:
        parts = _reply_parts(message, notes, model)
    return replace(message, parts=parts)


def origin_of(message: Message) -> Origin | None:
    """Returns where a reply came from, if its parts are still those that pi made."""
    if not message.parts or not isinstance(last := message.parts[-1], Opaque):
        return None
    with suppress(ValueError):
        origin = msgspec.convert(last.data, Origin)
        if all(_suits(*pair) for pair in zip(origin.extras, message.parts[:-1], strict=True)):
            return origin
    return None


def _suits(extras: dict[str, object], part: Part) -> bool:
    if isinstance(part, ToolCall):
        return isinstance(part.input, dict) and call_id(str(extras.get("id", part.id))) == part.id
    return isinstance(part, Text | Thinking)


def _reply_parts(message: Message, notes: list[str], model: str | None) -> tuple[Part, ...]:
    if (origin := origin_of(message)) and model in (None, f"{origin.provider}/{origin.model}"):
        return message.parts
    parts: list[Part] = []
    for part in message.parts:
        match part:
            case ToolCall(input=str(text)):
                notes.append("A tool's free-text input is sent as an argument named `input`.")
                parts.append(replace(part, input={"input": text}))
            case Text() | ToolCall():
                parts.append(part)
            case Thinking():
                notes.append("pi sends reasoning only to the model that made it.")
            case Attachment():
                notes.append("pi takes no attachment in a reply.")
    return tuple(parts)


def _mend_result(result: ToolResult, notes: list[str]) -> ToolResult:
    content = _text_and_images(result.content, notes)
    has_images = any(isinstance(part, Attachment) for part in content)
    # Some APIs refuse an empty result, and pi would fill it differently for each of the others.
    if not content or isinstance(content[0], Attachment):
        content = (Text(_ONLY_AN_IMAGE if has_images else _NO_OUTPUT), *content)
    # pi would move an error's images into a message of their own.
    return replace(result, content=content, is_error=result.is_error and not has_images)


def _text_and_images(parts: Iterable[Part], notes: list[str]) -> tuple[Text | Attachment, ...]:
    """pi takes a prompt as one text with images after it, and joins a result's texts too."""
    texts, images = [], []
    for part in parts:
        if isinstance(part, Text) and part.text.strip():
            texts.append(part)
        elif isinstance(part, Attachment) and part.media_type in IMAGE_TYPES:
            images.append(part)
        elif isinstance(part, Attachment):
            name = part.name or part.media_type
            notes.append(f"pi takes only text and images, so {name} is left out.")
            texts.append(Text(f"[attachment left out: {name}]"))
    if len(texts) > 1:
        texts = [Text("\n\n".join(each.text for each in texts))]
    return (*texts, *images)
