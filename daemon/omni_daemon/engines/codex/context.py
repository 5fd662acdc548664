"""What of a context Codex can deliver."""

from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import replace

from omni_daemon.engines.base import Adapted
from omni_daemon.engines.codex import hook_context
from omni_daemon.engines.codex.records import KIND
from omni_daemon.engines.common.hook_notes import hook_notes
from omni_daemon.history.tool_ids import with_valid_tool_ids
from omni_protocol.messages import Attachment, Message, Opaque, Part, Text, Thinking, ToolResult

# How PNG, JPEG, GIF and WebP begin in base64. Codex goes by the content, not by the media type.
_IMAGE_OPENINGS = ("iVBORw0KGg", "/9j/", "R0lGOD", "UklGR")
TAKEN = "Codex takes only PNG, JPEG, GIF and WebP images"
_NEW_CACHE_KEY = (
    "After a restart, an undo or an edit, and in a fork, Codex draws a new cache key, so the "
    "provider's cache misses once."
)

P = TypeVar("P", bound=Part)


def is_image(attachment: Attachment) -> bool:
    return attachment.data.startswith(_IMAGE_OPENINGS)


def _needs_company(part: Part) -> bool:
    """OpenAI refuses reasoning that nothing follows."""
    return isinstance(part, Thinking) or (isinstance(part, Opaque) and "item" not in part.data)


def adapt(context: Sequence[Message]) -> Adapted:
    notes: dict[str, None] = {}

    def deliverable(part: P, message: Message) -> P | ToolResult | Text:
        if isinstance(part, ToolResult):
            return replace(part, content=tuple(deliverable(each, message) for each in part.content))
        if isinstance(part, Opaque) and message.role == "user":
            notes["Some messages hold a summary or report that only Codex's model can read."] = None
        if not isinstance(part, Attachment):
            return part
        if is_image(part) and message.role != "assistant":
            notes["Codex scales large images down, and leaves out any that is damaged."] = None
            return part
        notes[f"{TAKEN}, and none in a reply. A line of text stands in for the rest."] = None
        return Text(f"[attachment left out: {part.name or part.media_type}]")

    messages = []
    for message in with_valid_tool_ids(context):
        if all(map(_needs_company, message.parts)):
            notes["Reasoning that led to no reply is left out."] = None
            continue
        parts = tuple(deliverable(part, message) for part in message.parts)
        messages.append(message if parts == message.parts else replace(message, parts=parts))
    if any(message.engine == KIND for message in messages):
        notes[_NEW_CACHE_KEY] = None
    return Adapted(messages, [*notes, *hook_notes(hook_context.texts_in(messages))])
