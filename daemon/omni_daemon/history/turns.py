"""Seeing an outline as turns. A turn is a prompt with all that follows it, up to the next one."""

from collections.abc import Sequence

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


def turn_starts(messages: Sequence[Row]) -> list[int]:
    """A squash's summary is a turn of its own, and so is what comes before the first prompt."""
    return [
        index
        for index, row in enumerate(messages)
        if not index or is_prompt(row) or (row.synthetic and row.preview.startswith(SQUASH_HEADING))
    ]


def turn_at(messages: Sequence[Row], starts: Sequence[int], place: int) -> Turn:
    """Returns the turn that begins at `starts[place]`."""
    start, end = starts[place], starts[place + 1] if place + 1 < len(starts) else len(messages)
    return Turn(number=place + 1, indexes=range(start, end), rows=messages[start:end])


def turns_in(messages: Sequence[Row]) -> list[Turn]:
    starts = turn_starts(messages)
    return [turn_at(messages, starts, place) for place in range(len(starts))]
