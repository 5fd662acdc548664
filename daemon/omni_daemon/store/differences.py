"""Comparing two stored histories, message by message."""

from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache

from omni_daemon.history.alignment import align
from omni_daemon.history.message_diff import lines_of
from omni_daemon.history.outline import ROLES, Row
from omni_daemon.history.visible import in_plain_words
from omni_daemon.history.word_diff import folded, marked_lines
from omni_daemon.store import chain, transcripts
from omni_daemon.store.chain import Head, Node
from omni_daemon.store.database import Db
from omni_protocol.differences import Difference, DifferenceKind, Line
from omni_protocol.messages import Compaction, Entry, Message, Note

_MOST_LINES = 40
_MOST_LINES_OF_OUTPUT = 6
_CACHED_ENTRIES = 256


def between(db: Db, old: Head, new: Head, *, full: bool) -> list[Difference]:
    """Takes time only for what follows the node at which the two chains part."""
    shared = _last_shared(db, old, new)
    return list(_Comparison(db, shared, old, new, full).differences())


def _last_shared(db: Db, a: Head, b: Head) -> Node | None:
    if not (a and b):
        return None
    x, y = chain.get_node(db, a), chain.get_node(db, b)
    while x.id != y.id:
        if x.depth < y.depth:
            x, y = y, x
        if x.parent is None:
            return None
        x = chain.get_node(db, x.parent)
    return x


class _Comparison:
    def __init__(self, db: Db, shared: Node | None, old: Head, new: Head, full: bool) -> None:
        self._db, self._shared, self._full = db, shared, full
        self._entry = lru_cache(_CACHED_ENTRIES)(lambda key: chain.get_entry(db, key))
        self._old, self._old_indexes = self._after_shared(old)
        self._new, self._new_indexes = self._after_shared(new)

    def _after_shared(self, head: Head) -> tuple[list[Row], list[int | None]]:
        """Returns the rows that are compared, and the index of each that is a message."""
        depth, count = (self._shared.depth, self._shared.count) if self._shared else (0, 0)
        if not (own := chain.get_node(self._db, head).depth - depth if head else 0):
            return [], []
        tail = chain.outline(self._db, head, max(count - 1, 0))[-own:]
        rows = [row for row in tail if self._is_compared(row)]
        indexes = iter(range(count, count + own))
        return rows, [next(indexes) if row.kind in ROLES else None for row in rows]

    def _is_compared(self, row: Row) -> bool:
        """Of the notes, which the model does not get, only those about files tell of a change."""
        if row.kind == "note":
            entry = self._entry(row.key)
            return isinstance(entry, Note) and entry.kind == "files"
        return row.kind not in ("aside", "repair")

    def differences(self) -> Iterator[Difference]:
        old, new = self._old, self._new
        old_places, new_places = (
            {row.key: at for at, row in enumerate(rows)} for rows in (old, new)
        )

        def if_not_moved(row: Row, identity: Hashable) -> Hashable:
            return object() if row.key in old_places and row.key in new_places else identity

        identities = (
            lambda row: row.key,
            lambda row: if_not_moved(row, self._origin(row)),
            lambda row: if_not_moved(row, hash(tuple(self._lines(row)))),
            lambda row: if_not_moved(row, row.kind),
        )
        for a, b in align(old, new, identities):
            if b is not None and a is None:
                if (source := old_places.get(new[b].key)) is None:
                    yield self._difference("added", None, b)
                elif new[b].kind in ROLES:
                    yield self._difference("moved", source, b)
            elif a is not None and b is None:
                if old[a].key not in new_places:
                    yield self._difference("removed", a, None)
            elif a is not None and b is not None and not self._is_same(old[a], new[b]):
                yield self._difference("changed", a, b)

    def _origin(self, row: Row) -> Hashable:
        """An edited message gets a new id, and keeps its time and the ids of its calls."""
        entry = self._entry(row.key)
        return (entry.time, row.calls) if isinstance(entry, Message) else row.kind

    def _is_same(self, old: Row, new: Row) -> bool:
        return old.key == new.key or (old.kind, self._lines(old)) == (new.kind, self._lines(new))

    def _lines(self, row: Row) -> list[str]:
        return _lines_of_entry(self._entry(row.key))

    def _difference(self, kind: DifferenceKind, a: int | None, b: int | None) -> Difference:
        old, new = (None if a is None else self._old[a]), (None if b is None else self._new[b])
        row = new or old
        assert row
        if kind == "moved":
            before = after = [row.preview]
        else:
            before, after = (self._lines(each) if each else [] for each in (old, new))
        if old and new and old.kind != new.kind:
            before, after = [f"(role: {old.kind})", *before], [f"(role: {new.kind})", *after]
        return Difference(
            kind=kind,
            role="files" if row.kind == "note" else row.kind,
            old=None if a is None else self._old_indexes[a],
            new=None if b is None else self._new_indexes[b],
            lines=self._to_show(list(marked_lines(before, after)), row),
        )

    def _to_show(self, lines: Sequence[Line], row: Row) -> list[Line]:
        most = _MOST_LINES_OF_OUTPUT if row.kind == "tool" else _MOST_LINES
        return list(lines if self._full else folded(lines, most))


def _lines_of_entry(entry: Entry) -> list[str]:
    if isinstance(entry, Message):
        return lines_of(in_plain_words(entry))
    lines = transcripts.shown_note(entry, 0).text.splitlines()
    if isinstance(entry, Compaction):
        summaries = (each for each in entry.replacement if each.synthetic)
        lines += (line for summary in summaries for line in _lines_of_entry(summary))
    return lines
