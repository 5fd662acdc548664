"""From history to context: the one function that decides what the model gets."""

from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.history.attachments import with_readable_pdfs
from omni_daemon.history.budget import ANYONE, Recipient
from omni_daemon.history.changes import unattached, unbound
from omni_daemon.history.expansions import as_attachment
from omni_daemon.history.fitting import after_cut, cut_to_fit
from omni_daemon.history.pairing import paired
from omni_daemon.history.slimming import slim_of, slimmed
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
    Repair,
    Slim,
    Text,
    Thinking,
    expansion_of,
)

_Notes = dict[NoteKind, str]


class ChainEntry(Struct, gc=False):
    """An entry in its place in a chain."""

    entry: Entry
    intact: bool
    """Everything before it, back to the last clear, is as it was when the entry was made."""
    count: int
    """How many messages the chain has up to and including this place."""


class Context(Struct, kw_only=True):
    """What the model gets."""

    messages: list[Message]
    notes: list[Note]
    """These tell the user what is left out or replaced, and why."""
    new_cut: Cut | None
    """This is set if the history had to be cut. Storing it keeps the cut in place for later turns.
    """
    new_slim: Note | None = None
    """This is set if the history had to be slimmed. It must be stored before the engine is used."""
    prompt: Message | None
    """The prompt that it was derived for, as that is sent."""
    recipient: Recipient
    window: int
    """The model's window, or a smaller one if the provider has refused that."""
    repairs: frozenset[str]
    """The names of the adapter's remedies that are in force."""
    untold: list[Note] = []
    """What the model will not get of the attachments, as far as the history does not say so."""
    tokens: int = 0
    """The size of `messages`, once `EngineSpec.context` has adapted them."""

    @property
    def new_entries(self) -> list[Entry]:
        """What must be added to the history, so that it goes on giving this context."""
        return [entry for entry in (self.new_slim, self.new_cut) if entry]

    @property
    def with_prompt(self) -> list[Message]:
        return [*self.messages, self.prompt] if self.prompt else self.messages


def _cleared(count: int) -> str:
    if count == 1:
        return "The message before /clear is left out."
    return f"The {count} messages before /clear are left out."


def derive(
    chain: Iterable[ChainEntry],
    engine: str,
    window: int,
    prompt: Message | None = None,
    recipient: Recipient = ANYONE,
) -> Context:
    """Returns the context for an engine of this kind, whose model takes `window` tokens.

    It leaves room for `prompt`, but does not include it.
    """
    chain = list(chain)
    repairs = _repairs(chain, recipient)
    window = min([window, *(repair.window for repair in repairs.values() if repair.window)])
    if rooms := [repair.room for repair in repairs.values() if repair.room]:
        recipient = replace(recipient, found_room=min(rooms))
    refused_until = max((at for at, each in repairs.items() if each.drops_reasoning), default=0)
    slims = _slims(chain)
    last_slim, asked = max(slims, default=None), prompt
    messages: list[Message] = []
    notes: _Notes = {}
    of_repairs: list[Note] = []
    # This turns false once a cut or a summary is ignored. The model then gets more than it did
    # when the later messages were made, so their reasoning is no longer valid.
    as_made = True
    for at, item in enumerate(chain):
        intact = item.intact and at >= refused_until
        match entry := item.entry:
            case Message():
                messages.append(entry if intact and as_made else _without_reasoning(entry, notes))
            case Clear():
                messages, as_made = [], True
                notes = {"clear": _cleared(item.count)}
            case Compaction() if _can_read(engine if intact else "", entry):
                keep = intact and as_made
                messages = [m if keep else _without_reasoning(m, notes) for m in entry.replacement]
                notes.pop("cut", None)
                notes.pop("slim", None)
                notes["compaction"] = (
                    f"A summary stands in for the history up to message {item.count - 1}."
                )
            case Cut() if window <= entry.window:
                messages = _cut(messages, entry, notes)
                as_made = as_made or window == entry.window
            case Cut() | Compaction():
                as_made = False
            case Note() if at in repairs:
                messages = [_without_reasoning(message, notes) for message in messages]
                of_repairs.append(entry)
            case Note() if at == last_slim:
                messages = slimmed(messages, (each.entry for each in chain))
                notes["slim"] = (
                    f"Up to message {item.count - 1}, old tool outputs and inputs are masked, and "
                    "reasoning is left out. `omni show` has them whole."
                )
    if ids := {each for repair in repairs.values() for each in repair.unattached}:
        messages = [unattached(message) if message.id in ids else message for message in messages]
        prompt = unattached(prompt) if prompt and prompt.id in ids else prompt
    messages = _for_engine(messages, engine, prompt, notes)
    messages, placeholders, orphans = paired(messages)
    if placeholders:
        notes["stand-in"] = f"Tool calls with no result get a placeholder: {placeholders}."
    if orphans:
        notes["orphan"] = f"Tool results with no call are left out: {orphans}."
    if new_cut := _new_cut(messages, window, prompt, recipient):
        describe = recipient.describe_call
        if describe and (slim := slim_of(messages, describe, recipient.scale)):
            chain.append(ChainEntry(slim, True, chain[-1].count))
            context = derive(chain, engine, window, asked, replace(recipient, describe_call=None))
            return replace(context, new_slim=slim)
        messages = _for_engine(_cut(messages, new_cut, notes), engine, prompt, notes)
    return Context(
        messages=messages,
        notes=[*of_repairs, *(Note(kind, text) for kind, text in notes.items())],
        new_cut=new_cut,
        prompt=prompt,
        recipient=recipient,
        window=window,
        repairs=frozenset(filter(None, (each.remedy for each in repairs.values()))),
    )


def _new_cut(
    messages: list[Message], window: int, prompt: Message | None, recipient: Recipient
) -> Cut | None:
    """A PDF that the API does not take is weighed as the text that is sent in its place."""
    if limits := recipient.attachment_limits:
        messages = with_readable_pdfs(messages, limits).messages
        prompt = with_readable_pdfs([prompt], limits).messages[0] if prompt else None
    return cut_to_fit(messages, window, prompt, recipient)


def _slims(chain: Sequence[ChainEntry]) -> dict[int, Slim]:
    """Returns each by its place in the chain. The last is applied with the masks of all."""
    notes = ((at, item.entry) for at, item in enumerate(chain) if isinstance(item.entry, Note))
    return {at: note.slim for at, note in notes if note.slim}


def remedies_in(chain: Sequence[ChainEntry], recipient: Recipient) -> frozenset[str]:
    """Returns `Context.repairs` without deriving the context."""
    return frozenset(filter(None, (each.remedy for each in _repairs(chain, recipient).values())))


def _repairs(chain: Sequence[ChainEntry], recipient: Recipient) -> dict[int, Repair]:
    """Returns the repairs that are in force, by their place in the chain."""
    found: dict[int, Repair] = {}
    for at, item in enumerate(chain):
        if isinstance(entry := item.entry, Clear):
            found.clear()
        elif isinstance(entry, Note) and (repair := entry.repair):
            is_for_it = (repair.engine, repair.model) == (recipient.engine, recipient.model)
            is_outdated = repair.room and repair.stated_window != recipient.stated_window
            if repair.drops_reasoning or (is_for_it and not is_outdated):
                found[at] = repair
    return found


def describe_cut(cut: Cut) -> str:
    trim = ", with long tool outputs trimmed" if cut.trim_to else ""
    task = ", and the task that began it" if cut.task else ""
    return (
        f"The history is too large for the model (about {cut.window:,} tokens), "
        f"so it remembers only the recent part{trim}{task}."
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
