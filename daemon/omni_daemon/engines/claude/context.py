"""What Claude Code or its API would change or refuse in a history, done in the open instead."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, takewhile

from msgspec.structs import replace

from omni_daemon.engines.base import Adapted
from omni_daemon.engines.claude import imported_prefix
from omni_daemon.engines.claude.expansions import RESTORED, as_delivered, is_restored, mention
from omni_daemon.engines.claude.models import (
    for_model,
    is_reasoning,
    may_bind_reasoning,
    without_blocks,
)
from omni_daemon.engines.claude.records import (
    KIND,
    RawLine,
    held,
    hook_text,
    is_content,
    refuses_reasoning,
)
from omni_daemon.engines.claude.state import State, state_after
from omni_daemon.engines.common.hook_notes import hook_notes
from omni_daemon.history.changes import two_ends
from omni_daemon.history.instructions import is_instruction
from omni_daemon.history.markup import CAVEAT, plain_words
from omni_daemon.history.tool_ids import with_valid_tool_ids
from omni_protocol.limits import MIB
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

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_IMAGE_BASE64_BYTES = 5 * MIB
_ONCE_HIDDEN = RESTORED | {"selected_lines_in_ide"}
_TOOL_NAME_LENGTH = 128
_QUOTED_CHARACTERS = 800
_FAILED = "This tool call failed."
_REFUSED = "Earlier reasoning is left out, since Claude refused it."
_NATIVE = "Reasoning from Claude Code's own interface is left out, as its system prompt differs."
_PREFIX_KEPT = "Imported turns are sent with the instructions that they had, so the cache can hit."
_KEPT = "Reasoning from before the summary is left out, since Claude would refuse it."
_IMPORTED = (
    "Imported or edited turns are sent without the instructions that they had. So any reasoning "
    "in them is left out, and the provider's cache starts afresh."
)


def adapt(context: Sequence[Message], model: str | None = None) -> Adapted:
    """`model` is the one that will get it, as a full name or an alias, if that is known."""
    given = list(as_delivered(context))
    context = [for_model(message, model) for message in given]
    opaque = [part for message in context for part in message.parts if isinstance(part, Opaque)]
    adaptation = _Adaptation({part.about for part in opaque if held(part, "instead")})
    refused = max((n for n, m in enumerate(context) if any(map(_is_refusal, m.parts))), default=0)
    imported = dict.fromkeys(_imported(context), _IMPORTED)
    adaptation.notes.update(imported.values())
    if kept := imported_prefix.length(context):
        adaptation.notes.add(_PREFIX_KEPT)
    reasons = {place: _NATIVE for place in _native(context) if place >= kept} | imported
    reasons |= dict.fromkeys(_kept_by_a_summary(context), _KEPT)
    reasons |= dict.fromkeys(range(refused), _REFUSED)
    adapted = (adaptation.message(m, no_reasoning=reasons.get(n)) for n, m in enumerate(context))
    messages = [message for message in adapted if message]
    valid = with_valid_tool_ids(messages, name_length=_TOOL_NAME_LENGTH)
    notes = adaptation.notes
    if any(old.calls != new.calls for old, new in zip(messages, valid, strict=True)):
        notes.add("Tool names and ids that Claude's API refuses were respelled.")
    if any(first.role == second.role == "user" for first, second in pairwise(valid)):
        notes.add("Claude Code sends user messages in a row as one, with a newline between them.")
    if any(held(part, "instead") for message in valid if message.steer for part in message.parts):
        notes.add("Claude Code tells the model which messages came while it was working.")
    if context != given or _has_other_models_reasoning(valid):
        notes.add("Claude Code sends reasoning only to the model that made it.")
    added = [(line, part.about) for part in opaque if (line := held(part, "line"))]
    if commands := [line for line, about in added if not about and line["type"] == "user"]:
        quoted = two_ends("\n".join(_words_of(commands)), _QUOTED_CHARACTERS)
        notes.add(
            f"Claude Code also sends the commands that it ran itself, and their output:\n{quoted}"
        )
    # Messages that an older omni stored hold these as lines, and not as parts that can be shown.
    if names := [part.name or "" for line, _ in added if (part := mention(line, _ONCE_HIDDEN))]:
        notes.add(f"Claude Code also sends what it restored or an IDE added: {', '.join(names)}.")
    return Adapted(valid, sorted(notes) + hook_notes(hook_text(line) for line, _ in added))


def _words_of(lines: Iterable[RawLine]) -> Iterator[str]:
    for line in lines:
        match line:
            case {"message": {"content": str(text) | [{"text": str(text)}]}}:
                if not text.startswith(CAVEAT):
                    yield plain_words(text)


def prompt_parts(prompt: Message) -> tuple[Part, ...]:
    """Claude Code scales down the images of a prompt, though not those of a history."""
    adapted = _Adaptation(scaled_down={prompt.id}).message(prompt)
    return tuple(filter(is_content, adapted.parts)) if adapted else ()


class _Adaptation:
    def __init__(self, scaled_down: set[str | None]) -> None:
        self.notes: set[str] = set()
        self._scaled_down = scaled_down

    def message(self, message: Message, no_reasoning: str | None = None) -> Message | None:
        """`no_reasoning` says why the message's reasoning must go, if it must."""
        if is_restored(message):
            return message
        parts = tuple(self._parts(message.parts, message))
        if no_reasoning and any(isinstance(part, Thinking) for part in parts):
            self.notes.add(no_reasoning)
            parts = without_blocks(replace(message, parts=parts), is_reasoning).parts
        if not any(is_content(part) and not isinstance(part, Thinking) for part in parts):
            self.notes.add("A message that is empty, or holds only reasoning, is left out.")
            return None
        if message.calls and _goes_on_after_a_call(parts):
            self.notes.add("Claude Code sends a reply's tool calls after the rest of that reply.")
            parts = tuple(sorted(parts, key=lambda part: isinstance(part, ToolCall)))
        return message if parts == message.parts else replace(message, parts=parts)

    def _parts(self, parts: Sequence[Part], message: Message) -> Iterator[Part]:
        for part in parts:
            match part:
                case Text(text) if not text or text.isspace():
                    pass
                case Thinking(signature=None | ""):
                    self.notes.add("Reasoning that was cut off or is not signed is left out.")
                case Thinking() if message.model is None:
                    self.notes.add("Claude Code leaves out reasoning whose model is not known.")
                case Attachment() if reason := self._refusal(part, message):
                    self.notes.add(f"An attachment was replaced by a line of text: {reason}.")
                    yield Text(f"[{part.name or 'An attachment'} was left out: {reason}.]")
                case ToolCall(input=str(text)):
                    self.notes.add('Free text given to a tool is sent as {"input": TEXT}.')
                    yield replace(part, input={"input": text})
                case ToolResult():
                    content = self._parts(part.content, message)
                    kept = tuple(item for item in content if isinstance(item, Text | Attachment))
                    if not kept:
                        self.notes.add('An empty tool result is sent as "(no output)".')
                    if part.is_error and any(isinstance(item, Attachment) for item in kept):
                        self.notes.add("A failed call's result that has an image says so in words.")
                        part, kept = replace(part, is_error=False), (Text(_FAILED), *kept)
                    yield replace(part, content=kept or (Text("(no output)"),))
                case Opaque({"type": "tool_result", "content": list(inner)}) if any(
                    map(_is_linked, inner)
                ):
                    pass  # The result itself shows these blocks as text.
                case Opaque(block) if _is_linked(block):
                    self.notes.add(
                        "Claude Code sends no earlier image or document by address or id."
                    )
                    yield Text(f"[Left out: the {block['type']} at {json.dumps(block['source'])}]")
                case Opaque(data={"type": str()}):
                    yield part
                case Opaque() if is_content(part):
                    self.notes.add("A malformed block is left out.")
                case _:
                    yield part

    def _refusal(self, attachment: Attachment, message: Message) -> str | None:
        if message.role == "assistant":
            return "Claude takes none in its own replies"
        if attachment.media_type not in (*_IMAGE_TYPES, "application/pdf"):
            return f"Claude cannot read {attachment.media_type}"
        if message.id in self._scaled_down:
            self.notes.add("Claude Code sends a smaller copy of a large image.")
        elif attachment.media_type in _IMAGE_TYPES and len(attachment.data) > _IMAGE_BASE64_BYTES:
            return "the image is over Claude's limit of 5 MB"
        return None


def _imported(context: Sequence[Message]) -> Iterator[int]:
    """Yields the places of Claude Code's own messages that have lost the instructions before them.

    Claude refuses reasoning whose prefix has changed. Only its own lines name an effort.
    """
    if context and context[0].synthetic:
        return  # What a summary keeps comes before the instructions.
    is_its_own = False
    for place, message in enumerate(context):
        if any(map(is_instruction, message.parts)):
            return
        is_its_own |= any("effort" in (held(part, "state") or ()) for part in message.parts)
        if is_its_own:
            yield place


def _native(context: Sequence[Message]) -> Iterator[int]:
    state = State()
    for place, message in enumerate(context):
        if (state := state_after(state, message)).is_native:
            yield place


def _kept_by_a_summary(context: Sequence[Message]) -> Iterable[int]:
    """They follow the summary, and are older than it. An older model takes their reasoning."""
    if not (context and context[0].synthetic and context[0].engine == KIND):
        return ()
    kept = takewhile(lambda place: context[place].time < context[0].time, range(1, len(context)))
    return (place for place in kept if may_bind_reasoning(context[place].model))


def _has_other_models_reasoning(messages: Sequence[Message]) -> bool:
    reasoners: set[str | None] = set()
    for message in messages:
        if message.role == "assistant" and message.model and reasoners - {message.model}:
            return True
        if any(isinstance(part, Thinking) for part in message.parts):
            reasoners.add(message.model)
    return False


def _is_linked(block: object) -> bool:
    match block:
        case {"type": "image" | "document", "source": {"type": "url" | "file"}}:
            return True
    return False


def _is_refusal(part: Part) -> bool:
    return refuses_reasoning(held(part, "line"))


def _goes_on_after_a_call(parts: Sequence[Part]) -> bool:
    calls = (isinstance(part, ToolCall) for part in parts if is_content(part))
    return any(is_call and not next_is_call for is_call, next_is_call in pairwise(calls))
