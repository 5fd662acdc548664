"""Carrying summaries and cuts through a plan that only drops or trims messages.

Both keep old messages from the model. If they were voided whenever one of those messages was
dropped or trimmed, the model would get all the others again, and the context would grow.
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
"""A function that reads the entry which a row describes."""
Successors = Mapping[str, str | None]
"""Maps the id of each changed message to that of its replacement, or to None if it was dropped."""


def carried_compaction(compaction: Compaction, successors: Successors) -> Compaction:
    """Applies the plan's drops and trims to the messages that a compaction keeps."""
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
    """Moves the cut to the first surviving message among those that it let through."""
    cut = replace(cut, task=tuple(filter(None, (successors.get(old, old) for old in cut.task))))
    if cut.first not in successors:
        return cut
    sent = [message.id for message in _let_through(cut, before, load)]
    survivors = filter(None, (successors.get(old, old) for old in sent))
    return replace(cut, first=next(survivors, ""))


def _let_through(cut: Cut, before: Sequence[Row], load: Load) -> list[Message]:
    """Returns the messages from the cut's first one on. `before` has the rows up to the cut."""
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
    """Says whether the last engine to speak would get more tokens from `new` than from `old`.

    This is slow, since it reads every entry after the last clear.
    """
    before, after = _since_clear(old, load), _since_clear(new, load)
    engine, cuts = _last_engine(before), (k.entry for k in before if isinstance(k.entry, Cut))
    window = min((cut.window for cut in cuts), default=sys.maxsize)
    was, now = (total_tokens(derive(chain, engine, window).messages) for chain in (before, after))
    return now > was


def uncut_context(rows: Sequence[Row], load: Load) -> list[Message]:
    """Returns what the last engine to speak would get of these rows, if its window had no end."""
    chain = _since_clear(rows, load)
    return derive(chain, _last_engine(chain), sys.maxsize).messages


def _last_engine(chain: Sequence[ChainEntry]) -> str:
    entries = (item.entry for item in reversed(chain))
    return next((e.engine for e in entries if isinstance(e, Message) and e.engine), "")


def _since_clear(rows: Sequence[Row], load: Load) -> list[ChainEntry]:
    recent = takewhile(lambda row: row.kind != "clear", reversed(rows))
    return [ChainEntry(load(row), bool(row.intact), 0) for row in recent][::-1]
