"""Carrying summaries and cuts through a plan that only takes things away.

Each keeps old messages from the model. If it went whenever one of those was dropped or trimmed,
the model would get all the others again.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile

from msgspec.structs import replace

from omni_daemon.history.changes import TRIM_CHARACTERS, trimmed, unbound
from omni_daemon.history.context import ChainEntry, derive
from omni_daemon.history.outline import ROLES, Row
from omni_daemon.history.tokens import total_tokens
from omni_protocol.messages import Compaction, Cut, Entry, Message, Opaque

Load = Callable[[Row], Entry]
Successors = Mapping[str, str | None]
"""For the id of each changed message, the id of what took its place. None if it was dropped."""


def carried_compaction(compaction: Compaction, successors: Successors) -> Compaction:
    """With the plan's drops and trims done to the messages that it keeps beside its summary."""
    kept: list[Message] = []
    is_changed = False
    for message in compaction.replacement:
        if message.id in successors:
            is_changed = True
            if new_id := successors[message.id]:
                kept.append(unbound(replace(trimmed(message, TRIM_CHARACTERS), id=new_id)))
        elif is_changed and not all(isinstance(part, Opaque) for part in message.parts):
            kept.append(unbound(message))
        else:
            kept.append(message)  # This may be an encrypted summary, which stands alone.
    return Compaction(tuple(kept))


def carried_cut(cut: Cut, before: Sequence[Row], load: Load, successors: Successors) -> Cut:
    """Starting at the first message that is left of those it let through."""
    if cut.first not in successors:
        return cut
    sent = [message.id for message in _let_through(cut, before, load)]
    survivors = filter(None, (successors.get(old, old) for old in sent))
    return replace(cut, first=next(survivors, ""))


def _let_through(cut: Cut, before: Sequence[Row], load: Load) -> list[Message]:
    newest_first: list[Message] = []
    for row in reversed(before):
        if row.kind == "clear":
            break
        if row.kind not in (*ROLES, "compaction"):
            continue
        entry = load(row)
        held = entry.replacement if isinstance(entry, Compaction) else (entry,)
        messages = [message for message in held if isinstance(message, Message)]
        ids = [message.id for message in messages]
        if cut.first in ids:
            return [*messages[ids.index(cut.first) :], *reversed(newest_first)]
        # A cut that starts behind a summary was made for an engine that cannot read it.
        if isinstance(entry, Message):
            newest_first.append(entry)
    return []


def has_grown(old: Sequence[Row], new: Sequence[Row], load: Load) -> bool:
    """Whether the engine that last spoke would get more. This reads every body since a clear."""
    before, after = _links(old, load), _links(new, load)
    entries = [link.entry for link in reversed(before)]
    engine = next((e.engine for e in entries if isinstance(e, Message) and e.engine), "")
    window = min((entry.window for entry in entries if isinstance(entry, Cut)), default=sys.maxsize)
    was, now = (total_tokens(derive(links, engine, window).messages) for links in (before, after))
    return now > was


def _links(rows: Sequence[Row], load: Load) -> list[ChainEntry]:
    recent = takewhile(lambda row: row.kind != "clear", reversed(rows))
    return [ChainEntry(load(row), bool(row.intact), 0) for row in recent][::-1]
