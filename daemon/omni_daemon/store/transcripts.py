"""Chains as clients see them."""

from collections.abc import Iterable

from msgspec.structs import replace

from omni_daemon.history.changes import two_ends
from omni_daemon.history.context import Link, describe_cut
from omni_daemon.history.tokens import tokens_of
from omni_daemon.store import chain
from omni_daemon.store.database import Db
from omni_daemon.store.records import Record
from omni_protocol.messages import (
    Attachment,
    Clear,
    Compaction,
    Cut,
    Message,
    Note,
    Opaque,
    Part,
    Text,
    ToolResult,
    text_of,
)
from omni_protocol.views import Session, ShownMessage, ShownNote, Transcript

_BRIEF_CHARACTERS = 2000


def _brief_content(part: Text | Attachment) -> Text | Attachment:
    if isinstance(part, Attachment):
        return replace(part, data="")
    return replace(part, text=two_ends(part.text, _BRIEF_CHARACTERS))


def _brief(part: Part) -> Part:
    if isinstance(part, ToolResult):
        return replace(part, content=tuple(map(_brief_content, part.content)))
    if isinstance(part, Attachment) or (isinstance(part, Text) and part.name):
        return _brief_content(part)
    return part


def shown_message(message: Message, index: int | None, brief: bool) -> ShownMessage:
    kept = [part for part in message.parts if not isinstance(part, Opaque)]
    parts = tuple(map(_brief, kept) if brief else kept)
    return ShownMessage(
        message.id,
        index,
        message.role,
        text_of(parts),
        parts,
        tokens_of(message),
        message.time,
        message.model,
        message.synthetic,
    )


def shown_note(entry: Clear | Compaction | Cut | Note, count: int) -> ShownNote:
    after = count - 1 if count else None
    match entry:
        case Clear():
            return ShownNote("clear", "/clear: the model gets only what follows.", after)
        case Compaction():
            return ShownNote("compaction", "Compacted: a summary stands in for the above.", after)
        case Cut():
            return ShownNote("cut", describe_cut(entry), after)
        case Note():
            return ShownNote(entry.kind, entry.text, after)


def transcript_of(session: Session, links: Iterable[Link], brief: bool) -> Transcript:
    transcript = Transcript(session, [], [])
    if session.parent:
        transcript.notes.append(ShownNote("spawned", f"Spawned by {session.parent.session}", None))
    for link in links:
        if isinstance(link.entry, Message):
            transcript.messages.append(shown_message(link.entry, link.count - 1, brief))
        else:
            transcript.notes.append(shown_note(link.entry, link.count))
    return transcript


def page(db: Db, record: Record, last: int | None, before: int | None, brief: bool) -> Transcript:
    """The `last` messages that come before an index, or before the end."""
    head = record.head
    if before is not None and (following := chain.at_index(db, head, before)):
        head = following.parent
    start = 0 if last is None else max(chain.message_count(db, head) - last, 0)
    links = chain.links_from(db, head, start) if last != 0 else []
    return transcript_of(record.session, links, brief)
