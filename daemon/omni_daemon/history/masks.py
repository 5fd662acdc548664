"""Masks: the few words that the model gets in place of an old tool output or input.

A mask names no tool, since the same context may go where there is none: to a chat server, an export
or an engine's own interface. The description of the `unmask` tool explains the masks.

Stored slims hold only ids, and later reasoning is signed for these very words. So a change to the
words needs a new field in `Slim`.
"""

import re
from collections.abc import Container, Iterable
from typing import Any

from msgspec.structs import replace

from omni_daemon.history.changes import two_ends, unbound
from omni_daemon.history.instructions import split_output
from omni_protocol.messages import (
    Attachment,
    Message,
    Opaque,
    Part,
    Text,
    ToolCall,
    ToolResult,
    text_of,
)

OPENING = "[masked by omni: "
_CALL_OPENING = f"{OPENING}then "
_MASKED_INPUT = re.compile(rf"{re.escape(OPENING)}[^\]]*\]\Z")
_REF_LENGTH = 7
# A shorter text saves little beside its mask, and often holds what matters, such as a job's id.
_LONGEST_OUTPUT = 200
_LONGEST_INPUT = 150
_KEPT_OF_AN_INPUT = 40
_LONGEST_OF_AN_EDIT = 60
_DONE = f"{OPENING}done]"
_KEPT_OF_AN_ERROR = 200


def ref_of(message_id: str) -> str:
    """Returns the name by which the model asks for a message. A whole id would cost more tokens."""
    return message_id[1 : 1 + _REF_LENGTH]


def is_masked_output(result: ToolResult) -> bool:
    first = result.content[0] if result.content else None
    return isinstance(first, Text) and first.text.startswith(OPENING)


def is_masked_input(text: str) -> bool:
    return text.endswith("]") and _MASKED_INPUT.search(text[-100:]) is not None


def split_folds(result: ToolResult) -> tuple[ToolResult, tuple[Text, ...]]:
    """Returns a result as it is by itself, and the text of the steps that are folded into it."""
    match result.content:
        case (first, *others, Text(text) as folds) if text.startswith(_CALL_OPENING):
            return replace(result, content=(first, *others)), (folds,)
    return result, ()


def call_mask(call: ToolCall, ref: str, *, has_failed: bool) -> str:
    """Stands for a whole call. It names the first text of its input, and each path."""
    given = call.input if isinstance(call.input, dict) else {"": call.input}
    texts = [(name, value) for name, value in given.items() if isinstance(value, str)]
    named = (value for at, (name, value) in enumerate(texts) if not at or _is_path(name))
    subject = " ".join([call.name, *(_MASKED_INPUT.sub("…", value) for value in named)])
    return f"{_CALL_OPENING}{subject}{', failed' * has_failed}, ref {ref}]"


def can_mask(message: Message, *, is_edit: bool = False) -> bool:
    """Says whether masks would make it smaller."""
    if message.result:
        result = split_folds(message.result)[0]
        has_file = any(isinstance(part, Attachment) for part in result.content)
        longest = _LONGEST_OUTPUT + (2 * _KEPT_OF_AN_ERROR if result.is_error else 0)
        is_long = len(split_output(text_of(result.content))[0]) > longest
        return (has_file or is_long) and not is_masked_output(result)
    return any(_input(call.input, "", is_edit) != call.input for call in message.calls)


def with_masks(
    messages: Iterable[Message],
    masked: Container[str],
    edits: Container[str] = (),
    *,
    with_refs: bool = True,
) -> list[Message]:
    """Masks the messages that `Slim` names so, and leaves out all reasoning, which is signed."""
    tools: dict[str, str] = {}
    instructions: set[str] = set()

    def changed(part: Part, ref: str, is_edit: bool) -> Part:
        if isinstance(part, ToolCall):
            return replace(part, input=_input(part.input, ref, is_edit))
        if isinstance(part, ToolResult) and not is_masked_output(part):
            return _output(part, tools.get(part.call_id, "tool"), ref, is_edit, instructions)
        return part

    result = []
    for message in messages:
        tools.update((call.id, call.name) for call in message.calls)
        # An encrypted summary stands alone, and is all that the model has of what came before it.
        if not all(isinstance(part, Opaque) for part in message.parts):
            message = unbound(message)
        if (is_edit := message.id in edits) or message.id in masked:
            ref = f", ref {ref_of(message.id)}" if with_refs else ""
            parts = tuple(changed(part, ref, is_edit) for part in message.parts)
            message = replace(message, parts=parts)
        result.append(message)
    return result


def _output(
    result: ToolResult, tool: str, ref: str, is_edit: bool, instructions: set[str]
) -> ToolResult:
    """What the engine appended still applies, so each such instruction stays where it first was."""
    result, folds = split_folds(result)
    text, appended = split_output(text_of(result.content))
    sizes = [_size(text)] if text else []
    sizes += (part.media_type for part in result.content if isinstance(part, Attachment))
    lines = [_DONE if is_edit else f"{OPENING}{tool} output, {', '.join(sizes)}{ref}]"]
    if result.is_error:
        lines.append(two_ends(text, _KEPT_OF_AN_ERROR))
    lines += (each for each in appended if each not in instructions)
    instructions.update(appended)
    return replace(result, content=(Text("\n".join(lines)), *folds))


def _input(value: Any, ref: str, is_edit: bool) -> Any:
    """Every argument keeps its name and type, so that the call still suits its tool's schema."""
    match value:
        case str() if is_edit and len(value) > _LONGEST_OF_AN_EDIT:
            return f"{OPENING}{_size(value)}{ref}]"
        case str() if len(value) > _LONGEST_INPUT:
            return f"{value[:_KEPT_OF_AN_INPUT]}{OPENING}{_size(value)}{ref}]"
        case dict():
            # Engines learn from the paths which files the model has seen.
            return {k: v if _is_path(k) else _input(v, ref, is_edit) for k, v in value.items()}
        case list():
            return [_input(inner, ref, is_edit) for inner in value]
    return value


def _is_path(argument: str) -> bool:
    return argument.lower().endswith("path")


def _size(text: str) -> str:
    lines = text.rstrip().count("\n") + 1
    return f"{lines} lines" if lines > 1 else f"{len(text)} characters"
