"""Folds: an old step without words becomes a line for each call, after the result before it.

A provider's markup for a call and its result costs more than the masks in them. The lines go in a
tool result, since a model that saw calls as text in its own replies would begin to write them so.
"""

from collections.abc import Container, Iterator, Sequence

from msgspec.structs import replace

from omni_daemon.history.changes import is_bound
from omni_daemon.history.masks import OPENING, call_mask, ref_of, split_folds
from omni_protocol.messages import Message, Opaque, Part, Text, ToolCall, ToolResult, text_of


def foldable_steps(messages: Sequence[Message]) -> Iterator[Sequence[Message]]:
    """Yields each reply that could be folded, with its results."""
    for at, reply in enumerate(messages):
        if at and reply.calls and _can_take_folds(messages[at - 1]):
            step = messages[at : at + 1 + len(reply.calls)]
            answered = sorted(each.result.call_id for each in step if each.result)
            is_whole = answered == sorted({call.id for call in reply.calls})
            if is_whole and len(answered) == len(reply.calls) and all(map(_is_only_work, step)):
                yield step


def folded(messages: Sequence[Message], ids: Container[str]) -> list[Message]:
    """Folds each step whose messages all have these ids. They must have their masks already."""
    steps = [step for step in foldable_steps(messages) if all(each.id in ids for each in step)]
    lines = {step[0].id: _lines(step) for step in steps}
    gone = {each.id for step in steps for each in step}
    kept: list[tuple[Message, list[str]]] = []
    for message in messages:
        if message.id not in gone:
            kept.append((message, []))
        elif message.id in lines:
            kept[-1][1].extend(lines[message.id])
    return [_with_folds(message, added) if added else message for message, added in kept]


def _can_take_folds(message: Message) -> bool:
    return bool(message.result and message.result.content) and not message.synthetic


def _is_only_work(message: Message) -> bool:
    return not message.synthetic and all(map(_can_go, message.parts))


def _can_go(part: Part) -> bool:
    match part:
        case Text():
            return not part.text.strip()
        case Opaque({"state": dict(state)}):
            return state.keys() <= {"labels"}  # Codex's labels describe only the step's own items.
    return isinstance(part, ToolCall | ToolResult) or is_bound(part)


def _lines(step: Sequence[Message]) -> list[str]:
    """What a result's mask has kept stays, and so does an output that was too short to mask."""
    reply, *answers = step
    calls = {call.id: call for call in reply.calls}
    lines: list[str] = []
    for result in filter(None, (answer.result for answer in answers)):
        own, earlier_folds = split_folds(result)
        text = text_of(own.content)
        lines += (
            call_mask(calls[result.call_id], ref_of(reply.id), has_failed=result.is_error),
            text.partition("\n")[2] if text.startswith(OPENING) else text.strip(),
            *(each.text for each in earlier_folds),
        )
    return [line for line in lines if line]


def _with_folds(message: Message, lines: Sequence[str]) -> Message:
    assert message.result
    own, earlier = split_folds(message.result)
    text = "\n".join([*(each.text for each in earlier), *lines])
    result = replace(own, content=(*own.content, Text(text)))
    parts = (result if isinstance(part, ToolResult) else part for part in message.parts)
    return replace(message, parts=tuple(parts))
