"""Forks: new sessions that begin with some or all of another session's history."""

from msgspec import Struct

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_revision
from omni_daemon.features.send.submit import make_prompt
from omni_daemon.history.expansions import as_typed, still_wanted, with_expansions
from omni_daemon.history.outline import ROLES
from omni_daemon.history.replay import Step, all_prompts
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.settings import Resolved
from omni_daemon.store import chain, jobs, message_refs, revision_refs, sessions, slims
from omni_daemon.store.chain import Head
from omni_daemon.store.database import Db
from omni_daemon.store.sessions import StoredSession
from omni_daemon.store.writer import Transaction, Writer
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message, Note, is_attached
from omni_protocol.views import Session


class Anchor(Struct, kw_only=True):
    """The message at which a fork leaves its source."""

    source: StoredSession
    message: Message
    index: int
    source_head: Head
    """The source's history that holds the message. It may be that of an old revision."""
    fork_head: Head
    """The history that the fork begins with. It ends before a prompt, or after any other anchor."""

    def prompt(self, text: str | None, *, literal: bool) -> Message:
        """Returns the fork's first prompt. It keeps the attachments of a prompt that it replaces.

        With no `text`, it is a copy of the anchor.
        """
        is_prompt = self.message.role == "user"
        if text is not None:
            if not is_prompt:
                return make_prompt(text, literal=literal)
            attached = tuple(filter(is_attached, as_typed(self.message).parts))
            prompt = make_prompt(text, attached, literal=literal)
            return with_expansions(prompt, still_wanted(self.message, text))
        if not is_prompt:
            message = f"Message {self.index} is not a prompt, so there is nothing to resend."
            raise OmniError("usage", message, "Give the text to send after it.")
        return Message("user", self.message.parts, literal=self.message.literal)

    def slim(self, db: Db) -> Note | None:
        """Returns what must follow `fork_head`, if the user has slimmed those messages since."""
        return slims.carried_back(db, self.source_head, self.fork_head)

    def later_steps(self, db: Db) -> list[Step]:
        """Returns the steps that replay what came after it in the source."""
        rows = chain.outline(db, self.source_head, self.index)
        own = next(at for at, row in enumerate(rows) if row.kind in ROLES)
        return all_prompts(rows[own + 1 :], lambda row: chain.get_entry(db, row.key))


def find_anchor(
    daemon: Daemon, caller: Caller, session: str | None, message: str, revision: int | None = None
) -> Anchor:
    """Finds a message in a session's current history, or in the history of a `revision`."""
    db = daemon.database.reader
    named = find_revision(daemon, caller, session, strict=True)
    if named.revision is not None and revision not in (None, named.revision):
        raise OmniError("usage", "Two revisions were given.", "Use `SESSION@REV` or `revision`.")
    source = named.record if revision is None else revision_refs.as_of(db, named.record, revision)
    head = source.head
    node = message_refs.locate(db, source.session.id, head, message)
    return Anchor(
        source=source,
        message=chain.get_message(db, node.entry),
        index=node.count - 1,
        source_head=head,
        fork_head=message_refs.boundary(db, head, node),
    )


def would_collide(source: StoredSession, fork: Session) -> bool:
    """Whether a fork and its running source could both write in the same directory."""
    can_both_write = "read-only" not in (source.session.permissions, fork.permissions)
    return source.in_turn and can_both_write and source.session.cwd == fork.cwd


def create_fork(
    transaction: Transaction, start: Anchor | StoredSession, resolved: Resolved, actor: str
) -> Writer:
    """Creates a fork at an anchor, or a fork of a whole session, which also keeps its title."""
    source = start.source if isinstance(start, Anchor) else start
    is_old = source.position != sessions.get(transaction.db, source.session.id).position
    name = revision_refs.written(source.session.id, source.position if is_old else None)
    if isinstance(start, Anchor):
        anchor_id, head = start.message.id, start.fork_head
        summary = f"fork of {name} at message {start.index}"
    else:
        anchor_id, head, summary = None, start.head, f"fork of {name}"
        resolved.session.title = source.session.title
    writer = transaction.create(
        resolved.session,
        resolved.system,
        actor,
        summary=summary,
        source=source,
        anchor=anchor_id,
        head=head,
    )
    if isinstance(start, Anchor) and (slim := start.slim(writer.db)):
        writer.append(slim)
    jobs.tell_fork(writer, source.session.id)
    return writer
