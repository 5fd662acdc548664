"""Changing sessions inside one transaction, and collecting its events and effects."""

import random
import time
from collections.abc import Iterable, Sequence

from msgspec import Struct

from omni_daemon.history.outline import Row
from omni_daemon.store import chain, drafts, queues, revisions, sessions, stretches, transcripts
from omni_daemon.store.chain import Head
from omni_daemon.store.database import Db
from omni_daemon.store.effects import Effect, EngineOutOfSync, Forked
from omni_daemon.store.sessions import StoredSession
from omni_protocol import events
from omni_protocol.kinds import RevisionKind
from omni_protocol.messages import Attachment, Entry, Message, Text, is_attached
from omni_protocol.views import Parent, Session


class Writer:
    """One session. It is saved when the transaction ends."""

    def __init__(self, db: Db, record: StoredSession) -> None:
        self.db = db
        self.record = record
        self.session = record.session
        self.id = record.session.id
        self.events: list[events.Event] = []
        self.effects: list[Effect] = []

    def log(self, kind: RevisionKind, summary: str, actor: str, prompt: str | None = None) -> None:
        """Adds to the log without making a step for undo."""
        record = self.record
        record.latest += 1
        self.session.updated = time.time()
        base = record.position if record.position >= 0 else None
        logged = revisions.StoredRevision(
            session=self.id,
            number=record.latest,
            kind=kind,
            summary=summary,
            actor=actor,
            time=self.session.updated,
            head=record.head,
            base=base,
            prompt=prompt,
        )
        revisions.add(self.db, logged)

    def begin_revision(
        self, kind: RevisionKind, summary: str, actor: str, prompt: str | None = None
    ) -> None:
        """What is done to the chain from here on is one step for undo."""
        self.log(kind, summary, actor, prompt)
        self.record.position, self.record.undone = self.record.latest, []

    def set_head(self, head: Head) -> None:
        self.record.head = head
        self.session.message_count = chain.message_count(self.db, head)
        self.session.last_line = chain.last_preview(self.db, head)
        revisions.set_head(self.db, self.id, self.record.position, head)

    def append(self, entry: Entry) -> None:
        self.extend([chain.add_entry(self.db, entry)])
        self.session.updated = time.time()
        count = self.session.message_count
        if isinstance(entry, Message):
            shown = transcripts.shown_message(entry, count - 1, brief=True)
            self.events.append(events.MessageAdded(self.id, shown))
        else:
            self.events.append(events.NoteAdded(self.id, transcripts.shown_note(entry, count)))

    def extend(self, rows: Iterable[Row]) -> None:
        """Chains stored entries, and tells nobody."""
        self.set_head(chain.extend(self.db, self.record.head, rows, self.record.family))

    def rechain(self, base: Head, rows: Iterable[Row], summary: str) -> None:
        """Makes `base` followed by `rows` the history."""
        self.record.head = base
        self.extend(rows)
        self.events.append(events.HistoryChanged(self.id, summary))

    def rewrite(self, base: Head, rows: Iterable[Row], summary: str) -> None:
        """As `rechain`, between turns: all that described the old history is void."""
        before = self.record.head
        self.rechain(base, rows, summary)
        self.retitle(before)
        self.record.state = "idle"
        self.session.problem = self.session.context_tokens = None
        self.effects.append(EngineOutOfSync())

    def retitle(self, titled: Head) -> None:
        """The title was that of the history `titled`. It names only what follows the last clear."""
        db, family, head = self.db, self.record.family, self.record.head
        old, new = (stretches.last_clear(db, family, each) for each in (titled, head))
        if (old and old.entry) != (new and new.entry) or (new and not self.session.title):
            self.session.title = stretches.title_after(db, new, head)

    def queue_changed(self) -> None:
        queue = queues.shown(self.db, self.id)
        self.session.queued, self.session.held = len(queue), sum(item.held for item in queue)
        self.events.append(events.QueueChanged(self.id, queue))

    def set_draft(self, text: str, by: str) -> None:
        drafts.save(self.db, self.id, text)
        self.events.append(events.DraftChanged(self.id, text, by))

    def change_draft_attachments(
        self, add: Sequence[Attachment | Text] = (), keep: int | None = None
    ) -> list[str]:
        if keep is not None:
            drafts.keep_attachments(self.db, self.id, keep)
        drafts.attach(self.db, self.id, add)
        names = drafts.attachment_names(self.db, self.id)
        self.events.append(events.DraftAttachmentsChanged(self.id, names))
        return names

    def give_back_attachments(self, messages: Iterable[Message]) -> None:
        """Adds to the draft the files that the user attached to messages that are taken back."""
        parts = (part for message in messages for part in message.parts if is_attached(part))
        if own := [p for p in parts if isinstance(p, Attachment | Text) and not p.expansion]:
            self.change_draft_attachments(own)


class Changes(Struct):
    """What a transaction leaves to be done once it has committed."""

    events: list[events.Event]
    effects: dict[str, list[Effect]]
    """It has a key for each session that was opened, even if that has no effects."""


class Transaction:
    def __init__(self, db: Db) -> None:
        self.db = db
        self.writers: dict[str, Writer] = {}
        self.events: list[events.Event] = []
        """Published before those of the writers."""

    def open(self, session_id: str) -> Writer:
        if session_id not in self.writers:
            self.writers[session_id] = Writer(self.db, sessions.get(self.db, session_id))
        return self.writers[session_id]

    def create(
        self,
        session: Session,
        system: str | None,
        actor: str,
        summary: str = "new session",
        source: StoredSession | None = None,
        anchor: str | None = None,
        head: Head = None,
    ) -> Writer:
        """The one way that a session comes to be. A fork starts at its source's node `head`."""
        session.id = sessions.unused_id(self.db)
        session.created = time.time()
        family = random.getrandbits(47)
        if source:
            # It may have been removed since it was read, and its nodes with it.
            family = sessions.get(self.db, source.session.id).family
            if head and session.former_folders:
                has_moved = session.cwd != source.session.cwd
                session.moved_at = session.created if has_moved else source.session.moved_at
            session.parent = Parent(source.session.id, anchor)
        writer = Writer(self.db, StoredSession(session=session, family=family, system=system))
        sessions.save(self.db, writer.record)
        writer.begin_revision("start", summary, actor)
        writer.set_head(head)
        if source:
            writer.effects.append(Forked(source.session.id))
        self.writers[session.id] = writer
        return writer

    def finish(self) -> Changes:
        for writer in self.writers.values():
            sessions.save(self.db, writer.record)
            self.events += [*writer.events, events.SessionChanged(writer.id, writer.session)]
        effects = {session_id: writer.effects for session_id, writer in self.writers.items()}
        return Changes(self.events, effects)
