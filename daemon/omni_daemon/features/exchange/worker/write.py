"""Writing an export, which holds only what a person can see. This runs in the worker."""

import json
import sys
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import msgspec
from msgspec.structs import replace

from omni_daemon.engines.tool_summaries import summarise_call
from omni_daemon.features.exchange import export_log
from omni_daemon.features.exchange.worker.jobs import Write
from omni_daemon.formats import markdown, omni
from omni_daemon.formats.anthropic import ANTHROPIC
from omni_daemon.formats.form import Form
from omni_daemon.formats.openai import OPENAI
from omni_daemon.history.context import derive
from omni_daemon.history.conversation import title_from
from omni_daemon.history.instructions import without_instructions
from omni_daemon.history.tokens import Scale
from omni_daemon.history.visible import foreign_blocks, visible
from omni_daemon.store import chain, charges, drafts, queues, revision_refs, sessions, transcripts
from omni_daemon.store.database import Db
from omni_daemon.store.sessions import StoredSession
from omni_protocol.messages import Compaction, Entry, Message, Text
from omni_protocol.views import ShownMessage, ShownNote


def write_export(db: Db, job: Write, file: BinaryIO) -> list[str]:
    """Writes the session to `file`, and returns the notices."""
    record = revision_refs.as_of(db, sessions.get(db, job.session), job.revision)
    if job.format in ("openai", "anthropic"):
        return _write_context(db, record, OPENAI if job.format == "openai" else ANTHROPIC, file)
    log, every_key = export_log.dump(db, record)
    rows = chain.outline(db, record.head)
    keys = [row.key for row in rows]
    has_more = len(every_key) > len(keys)
    about = _about(db, record)
    if job.revision is not None:
        # How the session stands now says nothing of an earlier history.
        about.state, about.paused, about.archived = "idle", False, False
    spent = charges.of_session(db, job.session) if job.format == "omni" else []
    if job.revisions:
        omni.write(file, about, log, _visible(db, every_key), spent)
        warning = "It holds the old revisions too, with all that was dropped or edited."
        return [warning] if has_more else []
    if has_more or about.parent:  # The title may quote a message that is gone.
        about.title = title_from(map(without_instructions, _entries(db, keys)))
    if job.format == "markdown":
        title = about.title or about.name or job.session
        file.write(markdown.export(_visible(db, keys), title, about.system).encode())
        return []
    if job.format == "html":
        # Markdown's parser and the highlighter take time to import, which no other job needs.
        from omni_daemon.formats import html

        pieces = html.export(about, _as_shown(_visible(db, keys), job.scale))
        file.writelines(piece.encode() for piece in pieces)
        return []
    start = omni.Revision(
        kind="start",
        summary="from an export",
        actor="omni",
        time=about.created,
        adds=[(index, bool(row.intact)) for index, row in enumerate(rows)],
    )
    bare = replace(about, draft="", queue=[])
    omni.write(file, bare, omni.Log([start], 0), _visible(db, keys), spent)
    notice = "Old revisions, the draft and the queue are left out. --revisions adds them."
    leaves_out = has_more or about.draft or about.queue
    return [notice] if leaves_out and job.revision is None else []


def _entries(db: Db, keys: Iterable[int]) -> Iterator[Entry]:
    return (chain.get_entry(db, key) for key in keys)


def _visible(db: Db, keys: list[int]) -> Iterator[Entry]:
    return map(visible, _entries(db, keys))


def _as_shown(entries: Iterable[Entry], scale: Scale) -> Iterator[ShownMessage | ShownNote]:
    count = 0
    for entry in entries:
        if isinstance(entry, Message):
            yield _shown_whole(entry, count, scale)
            count += 1
            continue
        note = transcripts.shown_note(entry, count)
        if isinstance(entry, Compaction):
            summaries = (each for each in entry.replacement if each.synthetic)
            note.messages = tuple(_shown_whole(each, None, scale) for each in summaries)
        yield note


def _shown_whole(message: Message, index: int | None, scale: Scale) -> ShownMessage:
    shown = transcripts.shown_message(message, index, brief=False, scale=scale)
    shown.parts += tuple(Text(json.dumps(b.data), b.data["type"]) for b in foreign_blocks(message))
    for call in message.calls:
        shown.call_summaries[call.id] = summarise_call(call, whole_diff=True)
    return shown


def _write_context(db: Db, record: StoredSession, form: Form, file: BinaryIO) -> list[str]:
    links = chain.entries_since_clear(db, record.head)
    # Anthropic's form has no reasoning without a signature.
    seen = (replace(link, entry=visible(link.entry, signed=True)) for link in links)
    context = derive(seen, form.engine, window=sys.maxsize)
    encoded = msgspec.json.encode(form.export(context.messages, record.system))
    file.writelines((msgspec.json.format(encoded), b"\n"))
    return [note.text for note in context.notes]


def _about(db: Db, record: StoredSession) -> omni.About:
    session = record.session
    fields = msgspec.structs.asdict(session).items()
    return omni.About(
        **{name: value for name, value in fields if name in omni.About.__struct_fields__},
        system=record.system,
        state="stopped" if record.state in ("running", "waiting") else record.state,
        paused=record.paused,
        archived=record.archived,
        draft=drafts.get(db, session.id),
        queue=[waiting.message for waiting in queues.of_session(db, session.id)],
    )
