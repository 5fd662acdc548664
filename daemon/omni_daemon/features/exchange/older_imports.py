"""Recognising what an older omni took from a file that today's readers read differently.

They make notes of an engine's own commands, and put a skill's text into its prompt. The older
ones made messages of both. Those stay in the session, and must not look rewound or new.
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from omni_daemon.store import chain, imports
from omni_daemon.store.chain import Head
from omni_daemon.store.database import Db
from omni_daemon.store.imports import EntryDigest, ImportRecord
from omni_protocol.messages import Message


def adopt(db: Db, path: Path, key: str, digests: Sequence[EntryDigest]) -> ImportRecord | None:
    """Gives the file's old record today's key, which differs if the file begins with a command."""
    old = imports.of_file(db, path)
    if old is None or old.is_current:
        return None
    if _positions(digests).keys().isdisjoint(_positions(old.digests)):
        return None
    imports.change_key(db, old.key, key)
    return imports.get(db, key)


def as_read_today(
    db: Db, head: Head, seen: Sequence[EntryDigest], digests: Sequence[EntryDigest]
) -> list[EntryDigest]:
    """Returns the digests that today's readers would have made in place of `seen`.

    If the file still has a message, nothing before that message was rewound.
    """
    positions = _positions(digests)
    last = max((index for index, old in enumerate(seen) if old.id in positions), default=None)
    if last is None:
        return list(seen)

    def stored(digest: EntryDigest) -> Message | None:
        node = chain.with_id(db, head, digest.id)
        return chain.get_message(db, node.entry) if node else None

    if not (rest := seen[last + 1 :]):
        # The last reply and its results may have been read while they were being written.
        while last and seen[last - 1].id in positions and (m := stored(seen[last])) and m.result:
            last -= 1
        return [*digests[: positions[seen[last].id]], *seen[last:]]

    kept = _count_not_rewound([stored(digest) for digest in rest])
    taken = Counter("note" if digest.kind == "message" else digest.kind for digest in rest[:kept])
    end = positions[seen[last].id] + 1
    while end < len(digests) and taken[digests[end].kind]:
        taken[digests[end].kind] -= 1
        end += 1
    return [*digests[:end], *rest[kept:]]


def _positions(digests: Sequence[EntryDigest]) -> dict[str, int]:
    return {digest.id: index for index, digest in enumerate(digests) if digest.kind == "message"}


def _count_not_rewound(missing: Sequence[Message | None]) -> int:
    """Every reader takes a reply, so one that is missing was rewound, with its prompt."""
    prompt = None
    for index, message in enumerate(missing):
        if message is None or message.synthetic:
            continue
        if message.role != "user":
            return index if prompt is None else prompt
        prompt = index
    return len(missing)
