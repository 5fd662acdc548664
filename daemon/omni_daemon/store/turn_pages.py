"""A history as a list of turns, as `show --turns` gives it."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Literal

from omni_daemon.engines.written_files import files_written
from omni_daemon.history.openings import opening_line
from omni_daemon.history.outline import ROLES, Row, messages_in
from omni_daemon.history.tokens import Scale
from omni_daemon.history.turns import Turn, is_prompt, turn_at, turn_starts
from omni_daemon.history.visible import in_plain_words
from omni_daemon.store import chain
from omni_daemon.store.database import Db
from omni_daemon.store.sessions import StoredSession
from omni_protocol.messages import Note
from omni_protocol.requests.show import ShownTurn

_Divider = Literal["clear", "compaction"]


def page(
    db: Db, record: StoredSession, within: range, last: int | None, scale: Scale
) -> list[ShownTurn]:
    """Returns the `last` turns that have a message `within`. Only their bodies are read."""
    rows = chain.outline(db, record.head)
    messages, hidden = messages_in(rows), _hidden(rows)
    starts = turn_starts(messages)
    end = bisect_left(starts, within.stop)
    first = max(bisect_right(starts, within.start) - 1, 0 if last is None else end - last, 0)
    turns = (turn_at(messages, starts, place) for place in range(first, end))
    notes = _notes(rows)
    return [_shown(db, turn, record.session.cwd, scale, hidden, notes) for turn in turns]


def _notes(rows: Sequence[Row]) -> dict[int, list[int]]:
    """Maps the key of a message to those of the notes that follow it."""
    notes: dict[int, list[int]] = {}
    message = 0
    for row in rows:
        if row.kind in ROLES:
            message = row.key
        elif row.kind == "note":
            notes.setdefault(message, []).append(row.key)
    return notes


def _hidden(rows: Sequence[Row]) -> dict[_Divider, int]:
    """Says how many messages come before the last clear, and before the last compaction."""
    counts: dict[_Divider, int] = {"clear": 0, "compaction": 0}
    index = 0
    for row in rows:
        if row.kind in ROLES:
            index += 1
        elif row.kind in counts:
            counts[row.kind] = index
    return counts


def _shown(
    db: Db,
    turn: Turn,
    cwd: str,
    scale: Scale,
    hidden: dict[_Divider, int],
    notes: dict[int, list[int]],
) -> ShownTurn:
    row = turn.rows[0]
    opening = in_plain_words(chain.get_message(db, row.key))
    callers = (each for each in turn.rows if each.kind == "assistant" and each.calls)
    noted = (chain.get_entry(db, key) for each in turn.rows for key in notes.get(each.key, ()))
    changed = (path for note in noted if isinstance(note, Note) for path in note.paths)
    prompt, reply, tool = (
        scale.of_estimate(sum(each.tokens for each in turn.rows if each.kind == role))
        for role in ROLES
    )
    return ShownTurn(
        number=turn.number,
        first=turn.indexes[0],
        last=turn.indexes[-1],
        message=opening.id,
        prompt=opening_line(opening.own_text) or row.preview,
        is_typed=is_prompt(row),
        time=opening.time,
        calls=turn.calls,
        files=files_written((chain.get_message(db, each.key) for each in callers), cwd, changed),
        tokens=prompt + reply + tool,
        prompt_tokens=prompt,
        reply_tokens=reply,
        tool_tokens=tool,
        behind=next((kind for kind, count in hidden.items() if turn.indexes.stop <= count), None),
    )
