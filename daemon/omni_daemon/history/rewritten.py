"""The result of a plan, before it is stored."""

from collections import Counter
from collections.abc import Callable

from msgspec import Struct

from omni_daemon.history.outline import Row, row_of
from omni_protocol.messages import Compaction, Entry


class Rewritten(Struct, kw_only=True):
    load_stored: Callable[[Row], Entry]
    rows: list[Row] = []
    """The new history. A row with a negative key describes an entry in `made`."""
    made: dict[int, Entry] = {}
    """The new entries, which are not stored yet."""
    replaces: dict[str, str] = {}
    """Maps the id of each changed message to the id of its original."""
    shared: int = 0
    """How many rows at the start are unchanged."""
    fates: dict[int, str] = {}
    """Maps the old index of each changed message to what became of it: dropped, edited, trimmed,
    squashed, moved, replayed, superseded by a replay, or changed by `replace`.
    """
    successors: dict[int, Row] = {}
    """Maps the old index of each message that stays to its row."""
    added: dict[int, list[Row]] = {}
    """The new messages, by the old index of the message that they precede, or else the count."""
    replayed: list[Row] = []
    """The prompts to send again. No reply follows them in `rows`."""
    occurrences: list[int] = []
    """How often each of the plan's replacements was made."""
    changed_summaries: list[tuple[Compaction, Compaction]] = []
    """Each compaction in which a text was replaced, before and after."""
    masked: dict[int, str] = {}
    """Maps the old index of each message that the plan's slim masks to its role."""
    notices: list[str] = []

    @property
    def changed(self) -> bool:
        return bool(self.fates or self.added or self.changed_summaries or self.masked)

    @property
    def summary(self) -> str:
        counts = Counter(fate for fate in self.fates.values() if fate != "superseded")
        in_messages = counts.pop("changed", 0)
        counts["added"] = sum(map(len, self.added.values()))
        pieces = [f"{fate} {times:,}" for fate, times in counts.items() if times]
        if (total := sum(self.occurrences)) or in_messages:
            pieces.append(f"replaced {total:,} occurrence{'' if total == 1 else 's'}")
            if in_messages and len(pieces) == 1:
                pieces[0] += f" in {in_messages:,} message{'' if in_messages == 1 else 's'}"
        return ", ".join(filter(None, (*pieces, self.slim_summary))) or "nothing changed"

    @property
    def slim_summary(self) -> str:
        roles = Counter(self.masked.values())
        counts = ((roles["tool"], "tool output"), (roles["assistant"], "tool input"))
        pieces = [f"{n:,} {noun}{'' if n == 1 else 's'}" for n, noun in counts if n]
        return f"masked {' and '.join(pieces)}" if pieces else ""

    def make(self, entry: Entry) -> Row:
        key = -1 - len(self.made)
        self.made[key] = entry
        return row_of(entry, key)

    def load(self, row: Row) -> Entry:
        return self.made[row.key] if row.key < 0 else self.load_stored(row)
