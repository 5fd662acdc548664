"""The messages that a plan adds: new ones, and copies from another session or revision."""

from collections.abc import Callable, Iterator, Mapping
from typing import cast

from msgspec.structs import replace

from omni_daemon.history.changes import supplied_result
from omni_daemon.history.outline import Row, callers, message_of
from omni_daemon.history.steps import Addition, Borrowing, Insertion
from omni_protocol.errors import OmniError
from omni_protocol.messages import Entry, Message, Opaque, Role, Text, Thinking, new_message_id


def messages_of(
    addition: Addition, texts: Mapping[int, str], load: Callable[[Row], Entry]
) -> list[Message]:
    if isinstance(addition, Insertion):
        return [_inserted(addition, addition.text or texts.get(addition.key, ""))]
    return list(_copies(addition, load))


def _inserted(insertion: Insertion, text: str) -> Message:
    if not text.strip():
        hint = "Give it some text, or remove that line."
        raise OmniError("usage", f"The message that line {insertion.line} inserts is empty.", hint)
    part = supplied_result((Text(text),)) if insertion.role == "tool" else Text(text)
    return Message(cast(Role, insertion.role), (part,), literal=True)


def _copies(borrowing: Borrowing, load: Callable[[Row], Entry]) -> Iterator[Message]:
    """A copy outlives its session, and brings neither that session's reasoning nor its state."""
    answers = callers(borrowing.rows)
    for index, row in enumerate(borrowing.rows):
        message = message_of(row, load)
        parts = tuple(part for part in message.parts if not isinstance(part, Thinking | Opaque))
        if (result := message.result) and index not in answers:
            parts = (replace(supplied_result(result.content), is_error=result.is_error),)
        if parts:
            yield replace(message, parts=parts, id=new_message_id(), request_tokens=None)
