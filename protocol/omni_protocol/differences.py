"""How two histories differ, message by message, as `diff` and `log -p` show it."""

from typing import Literal

from msgspec import Struct


class Span(Struct, frozen=True, gc=False):
    kind: Literal["same", "removed", "added", "skipped"]
    """A skipped span is a line of its own, which says how many lines it stands for."""
    text: str


Line = list[Span]
DifferenceKind = Literal["added", "removed", "changed", "moved"]


class Difference(Struct, kw_only=True, gc=False):
    """What became of one message, or of a mark between messages."""

    kind: DifferenceKind
    role: str
    """A message's role, or else clear, compaction, cut or files."""
    old: int | None
    """The message's index in the first history, if it is there."""
    new: int | None
    lines: list[Line]
