"""Finding a secret in every table, and redacting it. No other code changes a stored entry."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from omni_daemon.features.redact.secret import MARK, Secret
from omni_daemon.features.search.snippet import snippet_of
from omni_daemon.store import approvals, chain, drafts, search_index, sessions
from omni_daemon.store.attempts import StoredAttempt
from omni_daemon.store.database import Db
from omni_daemon.store.search_text import words_of
from omni_daemon.store.writer import Transaction, Writer
from omni_protocol.events import HistoryChanged
from omni_protocol.messages import Attachment, Entry, Message, Text
from omni_protocol.views import InboxItem, Job, SubAgent

PLAIN_COLUMNS: dict[str, tuple[str, Any]] = {
    "revisions.summary": ("log line", str),
    "revisions.actor": ("log line", str),
    "queue.message": ("queued message", Message),
    "queue.actor": ("queued message", str),
    "kept_entries.entry": ("message that a replay keeps", Entry),
    "attempts.body": ("result of a race", StoredAttempt),
    "checkpoints.message": ("unfinished reply", Message),
    "jobs.job": ("background job", Job),
    "sub_agents.body": ("sub-agent", SubAgent),
    "sub_agent_steps.message": ("sub-agent", Message),
    "untold.text": ("note", str),
    "drafts.text": ("draft", str),
    "draft_attachments.name": ("draft", str),
    "draft_attachments.part": ("draft", Attachment | Text),
    "approvals.reason": ("reason for a denial", str),
}
"""Each column's label for users, and its type. A test checks that no column is overlooked."""

_SUMMARY = "a secret was erased"
_KINDS = {"note": "note", "aside": "note", "compaction": "summary"}


class Scan(NamedTuple):
    """The keys of the entries that hold a secret, among all entries up to `last_key`."""

    keys: list[int]
    last_key: int


def entries_holding(db: Db, secret: Secret, after: int = 0) -> Scan:
    """Reads every entry after a key. This is slow, so most of it is done before the write."""
    keys, last = [], after
    rows: Iterable[Any] = db.execute("SELECT id, body FROM entries WHERE id > ?", (after,))
    for last, body in rows:
        if secret.may_be_in(body) and secret.is_in(chain.get_entry(db, last)):
            keys.append(last)
    return Scan(keys, last)


class Findings:
    """Where the store holds a secret. Only the entries added since the `earlier` scan are read."""

    def __init__(self, db: Db, secret: Secret, earlier: Scan) -> None:
        self._db, self._secret = db, secret
        self.places: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        """The count of each kind of place, by session id. None stands for no session."""
        self.examples: dict[str, str] = {}
        self.in_context: set[str] = set()
        """The ids of the sessions whose context holds the secret."""
        self._keys = {*earlier.keys, *entries_holding(db, secret, earlier.last_key).keys}
        self._no_longer_intact: set[int] = set()
        self._cells: list[tuple[str, str | None, Any, Any]] = []
        self._parked: list[InboxItem] = []
        self._look_at_histories(self._look_at_sessions())
        self._look_at_columns()
        self._look_at_approvals()

    def _look_at_sessions(self) -> dict[str, int]:
        """Returns the family of each session whose system prompt holds the secret, by its id."""
        instructed = {}
        rows: Iterable[Any] = self._db.execute("SELECT id, record FROM sessions")
        for session_id, body in rows:
            if not self._secret.may_be_in(body):
                continue
            record = sessions.get(self._db, session_id)
            session = record.session
            fields = {"title": session.title, "name": session.name, "error": session.problem}
            others = {"system prompt": record.system, "permission": record.grants}
            if self._secret.is_in(record):
                named = (fields | others).items()
                self.places[session_id].update(k for k, each in named if self._secret.is_in(each))
            if self._secret.is_in(record.system):
                instructed[session_id] = record.family
        self.in_context.update(instructed)
        return instructed

    def _look_at_histories(self, instructed: dict[str, int]) -> None:
        query = "SELECT family FROM nodes WHERE entry = ?"
        families = {row[0] for key in self._keys for row in self._db.execute(query, (key,))}
        for family in {*families, *instructed.values()}:
            self._look_at_family(family, is_in_system_prompt=family in instructed.values())

    def _look_at_family(self, family: Any, *, is_in_system_prompt: bool) -> None:
        db = self._db
        # For each node, the nearest one at or above it that holds the secret.
        nearest: dict[int | None, int | None] = {None: None}
        holders: dict[int, tuple[int | None, int, str]] = {}
        after_a_change: set[int] = set()
        rows: Iterable[Any] = db.execute(
            """SELECT n.id, parent, entry, kind FROM nodes n JOIN entries e ON e.id = entry
               WHERE family = ? ORDER BY n.id""",
            (family,),
        )
        for node, parent, key, kind in rows:
            nearest[node] = nearest[parent]
            if key in self._keys:
                holders[node], nearest[node] = (nearest[parent], key, kind), node
            is_changed = key in self._keys and _KINDS.get(kind) != "note"
            if is_changed or (parent in after_a_change and kind != "clear"):
                after_a_change.add(node)
        self._no_longer_intact |= (
            {n for n in nearest if n} if is_in_system_prompt else after_a_change
        )
        for record in sessions.in_family(db, family):
            own_id, reached = record.session.id, set()
            if record.head in after_a_change:
                self.in_context.add(own_id)
            heads: Any = db.execute("SELECT head FROM revisions WHERE session = ?", (own_id,))
            for (head,) in heads:
                node = nearest[head]
                while node and node not in reached:
                    reached.add(node)
                    node = holders[node][0]
            for key, kind in sorted({holders[node][1:] for node in reached}):
                self.places[own_id][_KINDS.get(kind, "message")] += 1
                if not self.examples.get(own_id):
                    self.examples[own_id] = self._example(chain.get_entry(db, key))

    def _example(self, entry: Entry) -> str:
        if not isinstance(entry, Message):
            return ""
        shown = snippet_of(words_of(self._secret.redacted(entry)), MARK)
        return shown[0] if shown else ""

    def _look_at_columns(self) -> None:
        for name, (label, column_type) in PLAIN_COLUMNS.items():
            table, column = name.split(".")
            query = f"SELECT session, CAST({column} AS BLOB) FROM {table} WHERE {column} NOT NULL"
            rows: Iterable[Any] = self._db.execute(query)
            for session_id, data in rows:
                if not self._secret.may_be_in(data):
                    continue
                old: Any = (
                    data.decode()
                    if column_type is str
                    else msgspec.json.decode(data, type=column_type)
                )
                if (new := self._secret.redacted(old)) != old:
                    if column_type is not str:
                        old, new = data, msgspec.json.encode(new)
                    self._cells.append((name, session_id, old, new))
                    self.places[self._if_exists(session_id)][label] += 1

    def _look_at_approvals(self) -> None:
        for item in approvals.pending(self._db):
            parked = approvals.request_of(self._db, item.id)
            if self._secret.is_in((item, parked.asker, msgspec.json.decode(parked.params))):
                self._parked.append(item)
                self.places[self._if_exists(item.session)]["request for approval"] += 1

    def _if_exists(self, session_id: str | None) -> str | None:
        return session_id if session_id and sessions.by_id_or_name(self._db, session_id) else None

    def redact(self, transaction: Transaction, actor: str) -> None:
        db = self._db
        search_index.forget(db, self._keys)
        for key in self._keys:
            if db.execute("SELECT 1 FROM entries WHERE id = ?", (key,)).get:
                _overwrite(db, key, self._secret.redacted(chain.get_entry(db, key)))
        # Signed or encrypted reasoning that followed the secret may hold it, and would be refused.
        db.executemany("UPDATE nodes SET intact = 0 WHERE id = ?", zip(self._no_longer_intact))
        for name, session_id, old, new in self._cells:
            table, column = name.split(".")
            query = f"UPDATE {table} SET {column} = ? WHERE session IS ? AND {column} = ?"
            db.execute(query, (new, session_id, old))
        for item in self._parked:
            approvals.resolve(transaction, item, "withdrawn", reason="It held a redacted secret.")
        for session_id, places in self.places.items():
            if session_id:
                self._redact_record(transaction, session_id)
                _announce(transaction.open(session_id), places, self._secret.redacted(actor))

    def _redact_record(self, transaction: Transaction, session_id: str) -> None:
        record, secret = sessions.get(self._db, session_id), self._secret
        # With a mark in it, a name might not be unique, and a grant would allow something else.
        record.grants = [grant for grant in record.grants if not secret.is_in(grant)]
        if secret.is_in(record.session.name):
            record.session = replace(record.session, name=None)
        transaction.writers[session_id] = Writer(self._db, secret.redacted(record))


def _overwrite(db: Db, key: int, entry: Entry) -> None:
    packed = chain.pack(entry)
    db.execute(
        "UPDATE entries SET tokens = ?, preview = ?, body = ? WHERE id = ?",
        (packed.row.tokens, packed.row.preview, memoryview(packed.body), key),
    )


def _announce(writer: Writer, places: Counter[str], actor: str) -> None:
    session, updated = writer.session, writer.session.updated
    writer.log("redact", _SUMMARY, actor)
    session.updated, session.last_line = updated, chain.last_preview(writer.db, writer.record.head)
    writer.events.append(HistoryChanged(writer.id, _SUMMARY))
    if "queued message" in places:
        writer.queue_changed()
    if "draft" in places:
        writer.set_draft(drafts.get(writer.db, writer.id), by="")
        writer.change_draft_attachments()
