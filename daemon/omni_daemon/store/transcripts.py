"""Turns stored chains of messages into the transcripts that clients are shown."""

import json

from msgspec.structs import replace

from omni_daemon.engines.tool_summaries import summarise_call, summarise_result
from omni_daemon.history.changes import two_ends
from omni_daemon.history.context import ChainEntry, describe_cut
from omni_daemon.history.tokens import NEUTRAL, Scale
from omni_daemon.history.visible import foreign_blocks, in_plain_words, visible_message
from omni_daemon.store import chain, revisions
from omni_daemon.store.chain import Node
from omni_daemon.store.database import Db
from omni_daemon.store.sessions import StoredSession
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
    ToolCall,
    ToolResult,
    expansion_of,
    text_of,
)
from omni_protocol.views import ShownMessage, ShownNote, Transcript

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


def _without_record(part: Part) -> Part:
    if isinstance(part, Text | Attachment) and part.expansion:
        return replace(part, expansion=replace(part.expansion, record=None))
    return part


def shown_message(
    message: Message, index: int | None, brief: bool, scale: Scale = NEUTRAL
) -> ShownMessage:
    visible = [_without_record(part) for part in message.parts if not isinstance(part, Opaque)]
    parts = tuple(map(_brief, visible) if brief else visible)
    shown = ShownMessage(
        id=message.id,
        index=index,
        role=message.role,
        text=text_of(tuple(part for part in parts if not expansion_of(part))),
        parts=parts,
        tokens=scale.of(message),
        time=message.time,
        model=message.model,
        synthetic=message.synthetic,
    )
    if brief:
        for part in parts:
            if isinstance(part, ToolCall):
                shown.call_summaries[part.id] = summarise_call(part)
            elif isinstance(part, ToolResult):
                shown.result_summary = summarise_result(part)
    return shown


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


def revision_notes(db: Db, session_id: str, revision: int | None) -> list[ShownNote]:
    """Returns what heads the transcript of a revision, so that nobody takes it for the present."""
    if revision is None:
        return []
    logged = revisions.get(db, session_id, revision)
    text = f"As at revision {revision} ({logged.kind}: {logged.summary})"
    return [ShownNote("preface", text, None)]


def _as_said(message: Message, index: int | None, brief: bool, scale: Scale) -> ShownMessage:
    """Shows all that an export holds of a message. What was not typed is in `parts` only."""
    shown = shown_message(in_plain_words(message), index, brief, scale)
    blocks = (Text(json.dumps(each.data), each.data["type"]) for each in foreign_blocks(message))
    shown.parts += tuple(map(_brief, blocks) if brief else blocks)
    return shown


def _transcript(
    record: StoredSession, links: list[ChainEntry], brief: bool, scale: Scale, is_whole: bool
) -> Transcript:
    transcript = Transcript(record.session, [], [], record.system)
    if parent := record.session.parent:
        transcript.notes.append(ShownNote("spawned", f"Spawned by {parent.session}", None))
    above: dict[str, Message] = {}

    def is_new(message: Message) -> bool:
        said = above.get(message.id)
        return said is None or visible_message(said) != visible_message(message)

    for link in links:
        if isinstance(entry := link.entry, Message):
            transcript.messages.append(_as_said(entry, link.count - 1, brief, scale))
            above[entry.id] = entry
            continue
        transcript.notes.append(note := shown_note(entry, link.count))
        if is_whole and isinstance(entry, Compaction):
            new = filter(is_new, entry.replacement)
            note.messages = tuple(_as_said(each, None, brief, scale) for each in new)
    return transcript


def one_message(db: Db, record: StoredSession, node: Node, brief: bool, scale: Scale) -> Transcript:
    message = chain.get_message(db, node.entry)
    return Transcript(record.session, [_as_said(message, node.count - 1, brief, scale)], [])


def page(
    db: Db,
    record: StoredSession,
    last: int | None,
    before: int | None,
    brief: bool,
    scale: Scale = NEUTRAL,
) -> Transcript:
    """Returns the `last` messages that come before an index, or before the end."""
    head = record.head
    if before is not None and (following := chain.at_index(db, head, before)):
        head = following.parent
    start = 0 if last is None else max(chain.message_count(db, head) - last, 0)
    links = chain.entries_from(db, head, start) if last != 0 else []
    return _transcript(record, links, brief, scale, is_whole=last is None)
