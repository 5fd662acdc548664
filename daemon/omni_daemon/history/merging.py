"""What a file has that a session lacks, judged by marks of what was taken from it before."""

from collections import Counter
from collections.abc import Iterable, Sequence
from zlib import crc32

import msgspec
from msgspec import Struct

from omni_daemon.history.conversation import stable_id
from omni_protocol.messages import Entry, Message


class Mark(Struct, frozen=True, array_like=True, gc=False):
    """Tells an entry again without holding its words."""

    id: str
    kind: str
    """The entry's type: message, compaction and so on."""
    size: int = 0
    """Of a message's parts. It grows if a reply was read while it was still being written."""
    digest: int = 0


def marks_of(entries: Iterable[Entry]) -> list[Mark]:
    marks: list[Mark] = []
    for entry in entries:
        kind = type(entry).__name__.lower()
        if isinstance(entry, Message):
            parts = msgspec.json.encode(entry.parts)
            marks.append(Mark(entry.id, kind, len(parts), crc32(parts)))
        else:
            marks.append(Mark(stable_id(kind, marks[-1].id if marks else ""), kind))
    return marks


def as_seen(seen: Sequence[Mark], marks: Sequence[Mark]) -> list[Mark]:
    """`marks`, in which a known message counts as changed only if it has grown."""
    known = {mark.id: mark for mark in seen}
    return [old if (old := known.get(new.id)) and old.size >= new.size else new for new in marks]


class Merge(Struct):
    """Its numbers are places in the file."""

    added: Sequence[int] = ()
    gone: Sequence[Mark] = ()
    """The end of the history, which the file no longer has in that form."""
    grown: Sequence[int] = ()
    """Messages that take the place of their earlier form, if the history still has that."""
    summaries_left_out: int = 0


def follow(seen: Sequence[Mark], marks: Sequence[Mark]) -> Merge:
    """For a session that is as the file was: it becomes as the file is."""
    if set(seen).issuperset(marks):  # An older copy of the file takes nothing away.
        return Merge()
    pairs = enumerate(zip(seen, marks, strict=False))
    kept = next((place for place, (old, new) in pairs if old != new), len(seen))
    return Merge(added=range(kept, len(marks)), gone=seen[kept:])


def catch_up(seen: Sequence[Mark], marks: Sequence[Mark], has_ids: bool) -> Merge:
    """For a session that was changed meanwhile: it keeps all it has, and gains what is new.

    In a file with no ids of its own, an edit gives all later messages new ones.
    """
    known, ids = set(seen), {mark.id for mark in seen}
    renamed = Counter([] if has_ids else [mark.digest for mark in known.difference(marks)])
    added, grown, summaries = [], [], 0
    for place, mark in enumerate(marks):
        if mark in known:
            continue
        if mark.id in ids:
            grown.append(place)
        elif renamed[mark.digest]:
            renamed[mark.digest] -= 1
        elif mark.kind == "compaction":
            summaries += 1  # It would bring back what was dropped, and hide what was added.
        else:
            added.append(place)
    return Merge(added, grown=grown, summaries_left_out=summaries)
