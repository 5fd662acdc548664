"""A session's turns, one to a line."""

import os
from collections.abc import Sequence

from omni_client.render.table import Cell, table
from omni_client.render.words import clipped, counted
from omni_client.terminal import out, visible
from omni_protocol.requests.show import ShownTurn
from omni_protocol.views import listed

_HEADER = ("TURN", "MESSAGES", "CALLS", "TOKENS", "BEHIND", "PROMPT", "FILES")
_BEHIND = {None: "", "clear": "/clear", "compaction": "summary"}
_MOST_FILES = 4


def _indexes(turn: ShownTurn) -> str:
    return f"{turn.first}-{turn.last}" if turn.last > turn.first else str(turn.first)


def _files(turn: ShownTurn) -> str:
    names = map(os.path.basename, turn.files) if out.is_terminal else turn.files
    return listed([name if name.isprintable() else repr(name) for name in names], _MOST_FILES)


def turn_table(turns: Sequence[ShownTurn]) -> str:
    # On a terminal, the prompt leaves some of the line for the files.
    room = max(out.size.columns - 45, 30)
    width = room * 3 // 5 if any(turn.files for turn in turns) else room
    rows: list[list[Cell]] = [
        [
            (str(turn.number), "dim"),
            (_indexes(turn), "cyan"),
            str(turn.calls or ""),
            f"~{turn.tokens:,}",
            (_BEHIND[turn.behind], "yellow"),
            clipped(visible(turn.prompt), width) if out.is_terminal else turn.prompt,
            (_files(turn), "dim"),
        ]
        for turn in turns
    ]
    return table(_HEADER, rows)


def turn_line(turn: ShownTurn) -> str:
    """Returns the same facts without columns, for a place that wraps its lines."""
    facts = (
        counted(turn.calls, "tool call") if turn.calls else "",
        _files(turn),
        f"~{turn.tokens:,} tokens",
        f"behind {_BEHIND[turn.behind]}" if turn.behind else "",
    )
    return f"{_indexes(turn)} {turn.prompt}  ({'; '.join(filter(None, facts))})"
