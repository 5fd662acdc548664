"""From history to context: the one function that decides what the model gets."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.history.changes import unbound
from omni_daemon.history.expansions import as_attachment
from omni_daemon.history.fitting import after_cut, cut_to_fit
from omni_daemon.history.pairing import paired
from omni_protocol.kinds import NoteKind
from omni_protocol.messages import (
    Clear,
    Compaction,
    Cut,
    Entry,
    Message,
    Note,
    Opaque,
    Part,
    Text,
    Thinking,
    expansion_of,
)

_Notes = dict[NoteKind, str]


class ChainEntry(Struct):
    """An entry in its place in a chain."""

    entry: Entry
    intact: bool
    """Everything before it, back to the last clear, is as it was when the entry was made."""
    count: int
    """How many messages the chain has up to and including this place."""


class Context(Struct):
    """What the model gets."""

    messages: list[Message]
    notes: list[Note]
    """These tell the user what is left out or replaced, and why."""
    new_cut: Cut | None
    """This is set if the history had to be cut. Storing it keeps the cut in place for later turns.
    """


def _cleared(count: int) -> str:
    if count == 1:
        return "The message before /clear is left out."
    return f"The {count} messages before /clear are left out."


def derive(
    chain: Iterable[ChainEntry], engine: str, window: int, prompt: Message | None = None
) -> Context:
    """Returns the context for an engine of this kind, whose model takes `window` tokens.

    It leaves room for `prompt`, but does not include it.
    """
    messages: list[Message] = []
    notes: _Notes = {}
    # This turns false once a cut or a summary is ignored. The model then gets more than it did
    # when the later messages were made, so their reasoning is no longer valid.
    as_made = True
    for item in chain:
        match entry := item.entry:
            case Message():
                messages.append(
                    entry if item.intact and as_made else _without_reasoning(entry, notes)
                )
            case Clear():
                messages, as_made = [], True
                notes = {"clear": _cleared(item.count)}
            case Compaction() if _can_read(engine if item.intact else "", entry):
                keep = item.intact and as_made
                messages = [m if keep else _without_reasoning(m, notes) for m in entry.replacement]
                notes.pop("cut", None)
                notes["compaction"] = (
                    f"A summary stands in for the history up to message {item.count - 1}."
                )
            case Cut() if window <= entry.window:
                messages = _cut(messages, entry, notes)
            case Cut() | Compaction():
                as_made = False
    messages = _for_engine(messages, engine, prompt, notes)
    messages, placeholders, orphans = paired(messages)
    if placeholders:
        notes["stand-in"] = f"Tool calls with no result get a placeholder: {placeholders}."
    if orphans:
        notes["orphan"] = f"Tool results with no call are left out: {orphans}."
    if new_cut := cut_to_fit(messages, window, prompt):
        messages = _for_engine(_cut(messages, new_cut, notes), engine, prompt, notes)
    return Context(messages, [Note(kind, text) for kind, text in notes.items()], new_cut)


def describe_cut(cut: Cut) -> str:
    trim = ", with long tool outputs trimmed" if cut.trim_to else ""
    return (
        f"The history is too large for the model (about {cut.window:,} tokens), "
        f"so it remembers only the recent part{trim}."
    )


def _cut(messages: list[Message], cut: Cut, notes: _Notes) -> list[Message]:
    notes["cut"] = describe_cut(cut)
    return after_cut(messages, cut)


def _without_reasoning(message: Message, notes: _Notes) -> Message:
    if any(isinstance(part, Thinking) for part in message.parts):
        notes["reasoning"] = "Reasoning is left out where the history before it has changed."
    return unbound(message)


def _can_read(engine: str, compaction: Compaction) -> bool:
    """An encrypted summary can be read only by the engine and login that made it."""
    return not any(
        message.engine != engine and all(isinstance(part, Opaque) for part in message.parts)
        for message in compaction.replacement
    )


def _for_engine(
    messages: list[Message], engine: str, prompt: Message | None, notes: _Notes
) -> list[Message]:
    """Removes the parts that this engine must not get, and the messages that are then empty."""
    present = {None, prompt and prompt.id, *(message.id for message in messages)}

    def is_sent(part: Part, maker: str | None) -> bool:
        match part:
            case Text():
                return bool(part.text) and not part.text.isspace()
            case Thinking() if maker != engine:
                notes["foreign"] = "Reasoning that is unfinished or another engine's is left out."
                return False
            case Opaque():
                return maker == engine and part.about in present
        return True

    def as_sent(part: Part) -> Part:
        expansion = expansion_of(part)
        return as_attachment(part) if expansion and expansion.engine != engine else part

    kept = []
    for message in messages:
        parts = tuple(as_sent(part) for part in message.parts if is_sent(part, message.engine))
        if not all(isinstance(part, Thinking) for part in parts):
            kept.append(message if parts == message.parts else replace(message, parts=parts))
    return kept
