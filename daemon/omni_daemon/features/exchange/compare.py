"""Comparing a file's entries with the digests of what was imported from it before."""

from collections import Counter
from collections.abc import Iterable, Sequence
from zlib import crc32

import msgspec
from msgspec import Struct

from omni_daemon.history.changes import is_state
from omni_daemon.history.conversation import stable_id
from omni_daemon.history.instructions import is_system_prompt
from omni_daemon.store.imports import EntryDigest
from omni_protocol.messages import Entry, Message


def digests_of(entries: Iterable[Entry]) -> list[EntryDigest]:
    digests: list[EntryDigest] = []
    for entry in entries:
        kind = type(entry).__name__.lower()
        if isinstance(entry, Message):
            # Digests that are already stored do not cover these parts.
            covered = [p for p in entry.parts if not (is_state(p) or is_system_prompt(p))]
            parts = msgspec.json.encode(covered)
            digests.append(EntryDigest(entry.id, kind, len(parts), crc32(parts)))
        else:
            digests.append(EntryDigest(stable_id(kind, digests[-1].id if digests else ""), kind))
    return digests


def as_seen(seen: Sequence[EntryDigest], digests: Sequence[EntryDigest]) -> list[EntryDigest]:
    """Returns `digests`, but a known message keeps its old digest unless it has grown."""
    known = {digest.id: digest for digest in seen}
    return [old if (old := known.get(new.id)) and old.size >= new.size else new for new in digests]


class Merge(Struct):
    """The changes that bring a session up to date. Its indexes are positions in the file."""

    added: Sequence[int] = ()
    gone: Sequence[EntryDigest] = ()
    """These entries end the history, and the file no longer has them in that form."""
    grown: Sequence[int] = ()
    """These messages replace their shorter forms, if the history still has those."""
    summaries_left_out: int = 0


def follow(seen: Sequence[EntryDigest], digests: Sequence[EntryDigest]) -> Merge:
    """Makes a session that was not changed in omni the same as the file."""
    if set(seen).issuperset(digests):  # An older copy of the file takes nothing away.
        return Merge()
    pairs = enumerate(zip(seen, digests, strict=False))
    kept = next((index for index, (old, new) in pairs if old != new), len(seen))
    return Merge(added=range(kept, len(digests)), gone=seen[kept:])


def catch_up(seen: Sequence[EntryDigest], digests: Sequence[EntryDigest], has_ids: bool) -> Merge:
    """Adds the file's new entries to a session that was changed in omni, and removes nothing.

    In a file without ids, an edit gives every later message a new id, so checksums identify them.
    """
    known, ids = set(seen), {digest.id for digest in seen}
    renamed = Counter([] if has_ids else [digest.checksum for digest in known.difference(digests)])
    added, grown, summaries = [], [], 0
    for index, digest in enumerate(digests):
        if digest in known:
            continue
        if digest.id in ids:
            grown.append(index)
        elif renamed[digest.checksum]:
            renamed[digest.checksum] -= 1
        elif digest.kind == "compaction":
            summaries += 1  # This summary does not know of the changes made in omni.
        else:
            added.append(index)
    return Merge(added, grown=grown, summaries_left_out=summaries)
