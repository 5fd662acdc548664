"""Seeing an outline as turns. A turn is a prompt with all that follows it, up to the next one."""

from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from omni_daemon.history.outline import Row

SQUASH_HEADING = "Summary of part of this conversation:"


class Turn(Struct, kw_only=True):
    number: int
    """The first turn is number 1."""
    indexes: range
    rows: Sequence[Row]

    @property
    def calls(self) -> int:
        replies = (row for row in self.rows if row.kind == "assistant" and row.calls)
        return sum(row.calls.count("\n") + 1 for row in replies)

    @property
    def tokens(self) -> int:
        return sum(row.tokens for row in self.rows)


def is_prompt(row: Row) -> bool:
    return row.kind == "user" and not row.synthetic


def turns_in(messages: Sequence[Row]) -> list[Turn]:
    """A squash's summary is a turn of its own, and so is what comes before the first prompt."""
    starts = [
        index
        for index, row in enumerate(messages)
        if not index or is_prompt(row) or (row.synthetic and row.preview.startswith(SQUASH_HEADING))
    ]
    return [
        Turn(number=number, indexes=range(start, end), rows=messages[start:end])
        for number, (start, end) in enumerate(pairwise([*starts, len(messages)]), 1)
    ]
