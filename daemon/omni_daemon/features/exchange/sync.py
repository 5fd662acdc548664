"""Bringing a session up to date with the file that it came from, or was written to."""

from collections.abc import Sequence

from msgspec.structs import replace

from omni_daemon.features.exchange import compare, older_imports
from omni_daemon.history.outline import ROLES, Row
from omni_daemon.store import chain
from omni_daemon.store.chain import Head, Node
from omni_daemon.store.database import Db
from omni_daemon.store.imports import EntryDigest, ImportRecord
from omni_daemon.store.sessions import StoredSession
from omni_daemon.store.writer import Writer
from omni_protocol.errors import OmniError
from omni_protocol.kinds import RevisionKind

_NO_CONTEXT = 0  # No history has this key.


class Update:
    """An update that is planned in a read, and applied once the entries at `indexes` are staged."""

    def __init__(
        self,
        db: Db,
        record: StoredSession,
        origin: ImportRecord,
        digests: list[EntryDigest],
        has_ids: bool = True,
    ) -> None:
        self._origin = origin
        self._seen = seen = origin.digests
        if has_ids and not origin.is_current:
            self._seen = seen = older_imports.as_read_today(db, record.head, seen, digests)
        self._digests = digests = compare.as_seen(seen, digests)
        self._context = chain.context_key(db, record.head)
        self._is_unchanged_in_omni = self._context == origin.context
        if self._is_unchanged_in_omni:
            self._merge = compare.follow(seen, digests)
        else:
            self._merge = compare.catch_up(seen, digests, has_ids)
        nodes = {p: chain.with_id(db, record.head, digests[p].id) for p in self._merge.grown}
        self._outgrown = {index: node for index, node in nodes.items() if node}
        self.indexes = [*self._outgrown, *self._merge.added]
        added = {
            digests[index].id for index in self._merge.added if digests[index].kind == "message"
        }
        self.message_count = len(added.difference(digest.id for digest in seen))

    def apply(
        self, writer: Writer, rows: Sequence[Row], kind: RevisionKind, summary: str, actor: str
    ) -> list[str]:
        """Makes one revision, updates the import record, and returns the notices."""
        db, head, origin = writer.db, writer.record.head, self._origin
        writer.record.require_no_turn()
        if chain.context_key(db, head) != self._context:
            raise OmniError("conflict", f"Session {writer.id} changed meanwhile.", "Try again.")
        writer.begin_revision(kind, summary, actor)
        undo = f"`omni undo {writer.id}`"
        notices = []
        if self._is_unchanged_in_omni:
            writer.rewrite(_without(db, head, self._merge.gone), rows, summary)
            ids = {digest.id for digest in self._digests}
            if lost := sum(m.kind == "message" and m.id not in ids for m in self._merge.gone):
                notices.append(
                    f"Messages that were rewound are gone here too: {lost}. {undo} restores them."
                )
            origin.context, origin.digests = (
                chain.context_key(db, writer.record.head),
                self._digests,
            )
        else:
            base, rest = _with_replaced(db, head, [*self._outgrown.values()], rows)
            writer.rewrite(base, (replace(row, intact=False) for row in rest), summary)
            notices.append(
                f"Session {writer.id} was changed in omni meanwhile. It keeps those changes, "
                f"and the new messages follow them. {undo} takes them out."
            )
            if self._merge.summaries_left_out:
                notices.append("A new compaction is left out, as it does not cover those changes.")
            latest = {digest.id: digest for digest in (*self._seen, *self._digests)}
            origin.context, origin.digests = _NO_CONTEXT, [*latest.values()]
        origin.is_current = True
        return notices


def has_new_messages(origin: ImportRecord, digests: Sequence[EntryDigest]) -> bool:
    known = {digest.id for digest in origin.digests}
    return any(digest.kind == "message" and digest.id not in known for digest in digests)


def fork_point(origin: ImportRecord) -> ImportRecord:
    """Returns the record for a fork, which starts at the history that agrees with the file.

    If turns were once merged into other changes, there is none, and the fork starts empty.
    """
    if origin.context == _NO_CONTEXT:
        return ImportRecord(origin.key, None, None, [], "followed")
    return replace(origin, session=None, role="followed")


def _without(db: Db, head: Head, gone: Sequence[EntryDigest]) -> Head:
    """Returns the history before the `gone` entries, some of which may not be in it."""
    others = 0
    for digest in gone:
        if digest.kind != "message":
            others += 1
        elif node := chain.with_id(db, head, digest.id):
            head = node.parent
            break
    while others and head and chain.kind_of(db, last := chain.get_node(db, head)) not in ROLES:
        head, others = last.parent, others - 1
    return head


def _with_replaced(
    db: Db, head: Head, nodes: list[Node], rows: Sequence[Row]
) -> tuple[Head, Sequence[Row]]:
    """Returns a base and the rows after it. The first `rows` replace `nodes`, the rest go last."""
    if not nodes:
        return head, rows
    replacements = {node.entry: row for node, row in zip(nodes, rows, strict=False)}
    first = min(nodes, key=lambda node: node.depth)
    old = chain.outline(db, head)[first.depth - 1 :]
    return first.parent, [*(replacements.get(row.key, row) for row in old), *rows[len(nodes) :]]
