"""What of a context Codex can deliver."""

from collections.abc import Sequence

from msgspec.structs import replace

from omni_daemon.engines.base import Adapted
from omni_daemon.engines.codex import hook_context
from omni_daemon.engines.codex.records import KIND
from omni_daemon.engines.codex.state import Carried
from omni_daemon.engines.common.hook_notes import hook_notes
from omni_daemon.history.changes import unbound
from omni_daemon.history.tool_ids import with_valid_tool_ids
from omni_protocol.messages import Attachment, Message, Opaque, Part, Text, Thinking

_UNENCRYPTED = "Reasoning that is not encrypted goes only to the model that wrote it."
_NEW_PREFIX = (
    "This history lacks the instructions that Codex began it with. A new thread gets the present "
    "ones, so the provider's cache may miss once."
)
_LED_TO_NOTHING = "Reasoning that led to no reply is left out."


def _needs_company(part: Part) -> bool:
    """OpenAI refuses reasoning that nothing follows."""
    return isinstance(part, Thinking) or (isinstance(part, Opaque) and "item" not in part.data)


def _without_last_thoughts(message: Message) -> Message:
    parts = message.parts
    end = max(number for number, part in enumerate(parts) if not _needs_company(part))
    rest = tuple(part for part in parts[end:] if not isinstance(part, Thinking))
    return replace(message, parts=parts[:end] + rest)


def _has_plain_reasoning(message: Message) -> bool:
    """Other providers send it so, and may want it back. OpenAI refuses it."""
    for part in message.parts:
        match part:
            case Thinking(signature=None):
                return True
            case Opaque({"fields": dict(fields)}) if any(
                more.get("content") for more in fields.values()
            ):
                return True
    return False


def readable_by(model: str | None, context: Sequence[Message]) -> list[Message]:
    """Leaves out the reasoning that only another model takes."""
    return [
        unbound(each) if each.model != model and _has_plain_reasoning(each) else each
        for each in context
    ]


def adapt(context: Sequence[Message], model: str | None = None) -> Adapted:
    """With no `model` Codex chooses one, so `readable_by` is left to the engine."""
    notes: dict[str, None] = {}
    if any(each.model != model for each in context if _has_plain_reasoning(each)):
        notes[_UNENCRYPTED] = None
        context = readable_by(model, context) if model else context

    def deliverable(part: Part, message: Message) -> Part:
        if isinstance(part, Opaque) and message.role == "user":
            notes["Some messages hold a summary or report that only Codex's model can read."] = None
        if not (isinstance(part, Attachment) and message.role == "assistant"):
            return part
        notes["Codex takes no attachment in a reply. A line of text stands in for it."] = None
        return Text(f"[attachment left out: {part.name or part.media_type}]")

    messages = []
    for given in with_valid_tool_ids(context):
        if all(map(_needs_company, given.parts)):
            notes[_LED_TO_NOTHING] = None
            continue
        if (message := _without_last_thoughts(given)) != given:
            notes[_LED_TO_NOTHING] = None
        parts = tuple(deliverable(part, message) for part in message.parts)
        messages.append(message if parts == message.parts else replace(message, parts=parts))
    carried = Carried(messages)
    if not carried.settings and any(message.engine == KIND for message in messages):
        notes[_NEW_PREFIX] = None
    at_start = hook_context.texts_among(line.payload for line in carried.setting_lines())
    return Adapted(messages, [*notes, *hook_notes([*at_start, *hook_context.texts_in(messages)])])
