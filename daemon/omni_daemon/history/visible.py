"""The part of a history that a person can see. Only this part is exported or imported."""

from collections.abc import Iterator

from msgspec.structs import replace

from omni_daemon.history.expansions import as_attachment
from omni_daemon.history.instructions import without_instructions
from omni_daemon.history.markup import plain_words
from omni_protocol.messages import (
    Compaction,
    Entry,
    Message,
    Note,
    Opaque,
    Part,
    Text,
    Thinking,
)

_ENCRYPTED_SUMMARY = Note(
    "compaction", "An encrypted summary was left out, so the model gets the messages above."
)
# The first two are encrypted, and the last repeats a result that is shown already.
_UNSEEN_BLOCKS = ("thinking", "redacted_thinking", "tool_result")


def foreign_blocks(message: Message) -> Iterator[Opaque]:
    """Yields the content that omni has no part type for, such as an image's URL."""
    for part in message.parts:
        match part:
            # Codex has no such blocks, and would take the fields of one for its own.
            case Opaque({"type": str(kind)}, None) if message.engine != "codex":
                if kind not in _UNSEEN_BLOCKS:
                    yield part


def in_plain_words(message: Message) -> Message:
    """Removes Claude Code's markup from commands, which format 1 of the store and exports has."""
    if message.role != "user" or message.engine != "claude":
        return message
    parts = (
        replace(part, text=plain_words(part.text)) if isinstance(part, Text) else part
        for part in message.parts
    )
    return replace(message, parts=tuple(parts))


def visible(entry: Entry, *, signed: bool = False) -> Entry:
    """Removes all that is hidden from an entry. With `signed`, readable reasoning keeps its
    signature.
    """
    match entry := without_instructions(entry):
        case Message():
            return visible_message(entry, signed=signed)
        case Note() if entry.paths:
            return replace(entry, paths=())
        case Compaction(replacement):
            messages = [visible_message(each, signed=signed) for each in replacement]
            # The summary is the one message that was not said before.
            if any(each.synthetic and not each.parts for each in messages):
                return _ENCRYPTED_SUMMARY
            return Compaction(tuple(each for each in messages if each.parts))
    return entry


def visible_message(message: Message, *, signed: bool = False) -> Message:
    parts: list[Part] = []
    blocks = list(foreign_blocks(message))
    for part in in_plain_words(message).parts:
        if isinstance(part, Thinking):
            if part.text:
                parts.append(part if signed else Thinking(part.text))
        elif not isinstance(part, Opaque) or part in blocks:
            parts.append(as_attachment(part))
    return replace(message, parts=tuple(parts))
