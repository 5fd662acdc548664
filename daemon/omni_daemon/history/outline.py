"""An outline is a history without the entries' bodies. Planning an edit needs no more."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from omni_daemon.history.changes import unbound
from omni_daemon.history.expansions import expansions_in
from omni_daemon.history.tokens import NEUTRAL, Scale, tokens_of, total_tokens
from omni_protocol.messages import (
    Attachment,
    Clear,
    Compaction,
    Cut,
    Entry,
    Message,
    Note,
    Repair,
    Slim,
    Text,
    describe_call,
    first_line,
)

ROLES = ("user", "assistant", "tool")
_NEW_STARTS = ("clear", "compaction", "slim")
# Few contexts have more entries, and the time of an edit must not grow with reading them all.
_MOST_READ = 2000


class Row(Struct, gc=False):
    """What an outline knows of one entry."""

    key: int
    """The entry's id in the store."""
    kind: str
    """A message's role, or else clear, compaction, cut, repair, slim, aside or note."""
    tokens: int = 0
    """For a compaction or a slim, the size of the whole context that it leaves."""
    calls: str = ""
    """The ids of the tool calls that it makes or answers, one a line."""
    preview: str = ""
    intact: int = 1
    """See `ChainEntry.intact`."""
    synthetic: int = 0
    """See `Message.synthetic`."""


def row_of(entry: Entry, key: int) -> Row:
    match entry:
        case Message():
            calls = [entry.result.call_id] if entry.result else [call.id for call in entry.calls]
            return Row(
                key=key,
                kind=entry.role,
                tokens=tokens_of(entry),
                calls="\n".join(calls),
                preview=_preview(entry),
                synthetic=int(entry.synthetic),
            )
        case Clear():
            return Row(key=key, kind="clear")
        case Compaction():
            return Row(key=key, kind="compaction", tokens=total_tokens(entry.replacement))
        case Cut():
            return Row(key=key, kind="cut")
        case Note(repair=Repair()):
            return Row(key=key, kind="repair")
        case Note(slim=Slim(tokens=tokens)):
            return Row(key=key, kind="slim", tokens=tokens)
        case Note():
            return Row(key=key, kind="aside" if entry.kind == "aside" else "note")


def _preview(message: Message) -> str:
    held = message.result.content if message.result else message.parts
    pieces = [
        first_line(message.own_text or message.text),
        *(f"→ {describe_call(call)}" for call in message.calls),
        *(f"({part.name or part.media_type})" for part in held if isinstance(part, Attachment)),
        *(f"({part.name})" for part in expansions_in(message) if isinstance(part, Text)),
    ]
    # Control characters would reach the terminal through the editor.
    line = first_line(" ".join(pieces))
    return line if line.isprintable() else "".join(c if c.isprintable() else "\ufffd" for c in line)


def messages_in(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if row.kind in ROLES]


def message_of(row: Row, load: Callable[[Row], Entry]) -> Message:
    entry = load(row)
    assert isinstance(entry, Message)
    return entry


def context_tokens(rows: Sequence[Row], scale: Scale = NEUTRAL) -> int:
    """Estimates the size of the context, ignoring cuts."""
    total = 0
    for row in reversed(rows):
        total += scale.of_estimate(row.tokens)
        if row.kind in _NEW_STARTS:
            break
    return total


def unsent_reasoning(rows: Sequence[Row], load: Callable[[Row], Entry], scale: Scale) -> int:
    """Returns how much of `context_tokens` is reasoning that an edit keeps from the model."""
    total = 0
    for row in reversed(rows[-_MOST_READ:]):
        if row.kind in ("assistant", "compaction") and not row.intact:
            entry = load(row)
            for each in entry.replacement if isinstance(entry, Compaction) else (entry,):
                if isinstance(each, Message) and (sent := unbound(each)) is not each:
                    total += scale.of(each) - scale.of(sent)
        if row.kind in _NEW_STARTS:
            break
    return total


def callers(messages: Sequence[Row]) -> dict[int, int]:
    """Maps the index of each tool result to the index of the reply that made the call."""
    made_at: dict[str, int] = {}
    found = {}
    for index, row in enumerate(messages):
        if row.kind == "tool":
            if row.calls in made_at:
                found[index] = made_at[row.calls]
        elif row.calls:
            made_at.update(dict.fromkeys(row.calls.split("\n"), index))
    return found
