"""What a file has that a session lacks, judged by marks of what was taken from it before."""

from collections import Counter
from collections.abc import Iterable, Sequence
from zlib import crc32

import msgspec
from msgspec import Struct

from omni_daemon.history.conversation import stable_id
from omni_daemon.store.imports import EntryDigest
from omni_protocol.messages import Entry, Message


def digests_of(entries: Iterable[Entry]) -> list[EntryDigest]:
    digests: list[EntryDigest] = []
    for entry in entries:
        kind = type(entry).__name__.lower()
        if isinstance(entry, Message):
            parts = msgspec.json.encode(entry.parts)
            digests.append(EntryDigest(entry.id, kind, len(parts), crc32(parts)))
        else:
            digests.append(EntryDigest(stable_id(kind, digests[-1].id if digests else ""), kind))
    return digests


def as_seen(seen: Sequence[EntryDigest], digests: Sequence[EntryDigest]) -> list[EntryDigest]:
    """`marks`, in which a known message counts as changed only if it has grown."""
    known = {digest.id: digest for digest in seen}
    return [old if (old := known.get(new.id)) and old.size >= new.size else new for new in digests]


class Merge(Struct):
    """Its numbers are places in the file."""

    added: Sequence[int] = ()
    gone: Sequence[EntryDigest] = ()
    """The end of the history, which the file no longer has in that form."""
    grown: Sequence[int] = ()
    """Messages that take the place of their earlier form, if the history still has that."""
    summaries_left_out: int = 0


def follow(seen: Sequence[EntryDigest], digests: Sequence[EntryDigest]) -> Merge:
    """For a session that is as the file was: it becomes as the file is."""
    if set(seen).issuperset(digests):  # An older copy of the file takes nothing away.
        return Merge()
    pairs = enumerate(zip(seen, digests, strict=False))
    kept = next((place for place, (old, new) in pairs if old != new), len(seen))
    return Merge(added=range(kept, len(digests)), gone=seen[kept:])


def catch_up(seen: Sequence[EntryDigest], digests: Sequence[EntryDigest], has_ids: bool) -> Merge:
    """For a session that was changed meanwhile: it keeps all it has, and gains what is new.

    In a file with no ids of its own, an edit gives all later messages new ones.
    """
    known, ids = set(seen), {digest.id for digest in seen}
    renamed = Counter([] if has_ids else [digest.checksum for digest in known.difference(digests)])
    added, grown, summaries = [], [], 0
    for place, digest in enumerate(digests):
        if digest in known:
            continue
        if digest.id in ids:
            grown.append(place)
        elif renamed[digest.checksum]:
            renamed[digest.checksum] -= 1
        elif digest.kind == "compaction":
            summaries += 1  # It would bring back what was dropped, and hide what was added.
        else:
            added.append(place)
    return Merge(added, grown=grown, summaries_left_out=summaries)
