"""Adapts a context to what Gemini CLI will deliver. It does no I/O."""

import re
from collections import defaultdict, deque
from collections.abc import Container, Iterator, Sequence
from itertools import chain, groupby, pairwise, takewhile

from msgspec.structs import replace

from omni_daemon.engines.acp.wire import as_plain_text
from omni_daemon.engines.base import Adapted
from omni_daemon.engines.common.hook_notes import hook_notes
from omni_daemon.engines.gemini import hook_context
from omni_daemon.engines.gemini.expansions import as_delivered
from omni_daemon.engines.gemini.records import (
    INTERRUPTED,
    KIND,
    bare_id,
)
from omni_daemon.engines.gemini.signatures import is_signature
from omni_daemon.history.conversation import stable_id
from omni_daemon.history.tool_ids import with_valid_tool_ids
from omni_protocol.messages import Attachment, Message, Opaque, Part, Text, ToolCall, ToolResult

WINDOW = 1_048_576
OWN_PROMPT_TOKENS = 40_000
"""Gemini does not tell this, so there is room for many tools and instructions."""

_COMMAND = re.compile(r"[\s\ufeff]*[/$]\s*(memory|extensions|init|restore|about|help)(\s|$)")

# Below this size Gemini shortens nothing by either of the next two rules, with room to spare.
_LARGE_BYTES = 150_000
# However small a file is, Gemini counts as many tokens for it as for this much text.
_IMAGE_BYTES, _DOCUMENT_BYTES = 12_000, 104_000
# Once a history has 256 kB, it cuts each string in a result before the last three rounds to 2 kB,
# and drops the attachments there. It counts its own prompt and the JSON around a result too.
_NEARLY_CUT_BYTES = 220_000
_WHOLE_ROUNDS = 3
WHOLE_STRING_BYTES = 2048


def local_command(prompt: Message) -> str | None:
    """Returns the name of the command that Gemini would run in place of sending this."""
    leading = takewhile(lambda part: isinstance(part, Text), prompt.parts)
    found = _COMMAND.match("".join(part.text for part in leading if isinstance(part, Text)))
    return found[1] if found else None


def adapt(context: Sequence[Message]) -> Adapted:
    notes: list[str] = []
    messages = with_valid_tool_ids(_with_bare_ids(context))
    if messages != list(context):
        notes.append("Tool call ids or names are changed to ones that Gemini accepts.")
    mended = [mend(message, notes) for message in messages]
    messages = list(_closed_exchanges([message for message in mended if message.parts], notes))
    if any(one.role == other.role != "tool" for one, other in pairwise(messages)):
        notes.append("Gemini sends neighbouring messages of one role as parts of one message.")
    notes += _prefix_changes(messages)
    notes += _forecast(messages)
    notes += hook_notes(chain.from_iterable(hook_context.by_prompt(messages).values()))
    return Adapted(messages, list(dict.fromkeys(notes)))


def mend(message: Message, notes: list[str]) -> Message:
    """Returns one message as the model gets it. What was changed is added to `notes`."""
    parts: list[Part] = []
    for part in as_delivered(message).parts:
        match part:
            case Text(""):
                pass
            case ToolCall(input=str(text)):
                notes.append("A tool's free-text input is sent as an argument named `input`.")
                parts.append(replace(part, input={"input": text}))
            case ToolResult(content=content):
                text = "\n\n".join(each.text for each in content if isinstance(each, Text))
                attachments = (each for each in content if isinstance(each, Attachment))
                parts.append(replace(part, content=(*([Text(text)] if text else []), *attachments)))
            case Text() | Attachment() | ToolCall():
                parts.append(part)
            case _ if is_signature(part) or hook_context.text_of(part):
                parts.append(part)
            case _:
                notes.append("Gemini does not send the model's thoughts back to it.")
    if all(isinstance(part, Opaque) for part in parts):
        parts.clear()
    message = replace(message, parts=tuple(parts))
    if not parts:
        notes.append("A message with nothing to send is left out.")
    elif message.literal and local_command(message):
        notes.append("An invisible character keeps Gemini from running piped text as a command.")
        return as_plain_text(message)
    return message


def _with_bare_ids(context: Sequence[Message]) -> list[Message]:
    # Parallel calls of different tools may share an id.
    bare: defaultdict[str, deque[str]] = defaultdict(deque)

    def strip(part: Part) -> Part:
        if isinstance(part, ToolCall):
            bare[part.id].append(bare_id(part.id, part.name))
            return replace(part, id=bare[part.id][-1])
        if isinstance(part, ToolResult):
            return replace(part, call_id=bare[part.call_id].popleft())
        return part

    return [replace(message, parts=tuple(map(strip, message.parts))) for message in context]


def _closed_exchanges(messages: list[Message], notes: list[str]) -> Iterator[Message]:
    """Puts results in the order of their calls, with a reply between them and the next prompt."""
    runs = [list(run) for _, run in groupby(messages, lambda message: message.role)]
    places = {call.id: place for each in messages for place, call in enumerate(each.calls)}
    for run, following in pairwise([*runs, []]):
        if run[0].role != "tool":
            yield from run
            continue
        ordered = sorted(run, key=lambda each: places[each.result.call_id] if each.result else 0)
        if ordered != run:
            notes.append("Tool results are sent in the order of their calls.")
        yield from ordered
        if not following or following[0].role == "user":
            notes.append("Gemini adds an “interrupted” reply between tool results and a prompt.")
            last = ordered[-1]
            closing_id = stable_id(KIND, "interrupted", last.id)
            yield Message("assistant", (Text(INTERRUPTED),), closing_id, last.time, synthetic=True)


def is_large(context: Sequence[Message]) -> bool:
    is_image = (part.media_type.startswith("image/") for part in attachments(context))
    counted = sum(_IMAGE_BYTES if each else _DOCUMENT_BYTES for each in is_image)
    return _size(context) + counted >= _LARGE_BYTES


def would_cut(held: Sequence[Message], spared: Container[str]) -> bool:
    """Whether a running Gemini may cut a result as soon as it gets another prompt."""
    results = (each for each in _older_rounds(held) if each.result and each.id not in spared)
    has_long = any(len(each.text.encode()) > WHOLE_STRING_BYTES for each in results)
    return has_long and _size(held) >= _NEARLY_CUT_BYTES


def _size(context: Sequence[Message]) -> int:
    attached = sum(len(part.data) for part in attachments(context))
    return attached + sum(len(message.text.encode()) for message in context)


def _older_rounds(context: Sequence[Message]) -> Sequence[Message]:
    starts = [place for place, message in enumerate(context) if message.calls]
    return context[: starts[-_WHOLE_ROUNDS]] if len(starts) > _WHOLE_ROUNDS else ()


def attachments(context: Sequence[Message]) -> Iterator[Attachment]:
    for message in context:
        parts = message.result.content if message.result else message.parts
        yield from (part for part in parts if isinstance(part, Attachment))


def _prefix_changes(messages: Sequence[Message]) -> Iterator[str]:
    own = [message for message in messages if message.engine == KIND and message.calls]
    if not all(any(map(is_signature, message.parts)) for message in own):
        yield (
            "Some of Gemini's calls have no thought signature, because the history before them "
            "has changed or Gemini did not record it. A reloaded Gemini sends a placeholder."
        )
    if own:
        yield (
            "A restarted Gemini opens the history with the present date, list of files and "
            "GEMINI.md. If one of them has changed, the provider's cache misses once."
        )


def _forecast(messages: Sequence[Message]) -> Iterator[str]:
    shown = "The context shows the outcome after the turn in which that happens."
    if not is_large(messages):
        return
    if _result_bytes(messages) > WHOLE_STRING_BYTES:
        yield (
            "Gemini gets each long tool result whole, as a list of pieces, since it would cut one "
            f"long string. While a turn runs, it may still shorten results that it made. {shown}"
        )
    if lost := [part.name or part.media_type for part in attachments(_older_rounds(messages))]:
        yield (
            "Once the history has 256 kB, Gemini leaves out the attachments before its last three "
            f"rounds of tool calls: {', '.join(lost)}. {shown}"
        )
    if sum(len(message.text) for message in messages) / 4 > WINDOW / 2:
        yield f"Gemini summarises the older turns once its window is half full. {shown}"


def _result_bytes(messages: Sequence[Message]) -> int:
    return sum(len(message.text) for message in messages if message.role == "tool")
