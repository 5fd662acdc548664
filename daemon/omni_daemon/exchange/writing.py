"""In the worker: from a session to an export."""

import sys
from typing import BinaryIO

import msgspec

from omni_daemon.formats import markdown, omni
from omni_daemon.formats.anthropic import ANTHROPIC
from omni_daemon.formats.openai import OPENAI
from omni_daemon.history.context import derive
from omni_daemon.store import chain, logs, records, unsent
from omni_daemon.store.database import Db
from omni_daemon.store.records import Record
from omni_protocol.requests.exports import Format


def write_export(db: Db, session_id: str, format: Format, file: BinaryIO) -> list[str]:
    """Returns the notices."""
    record = records.get(db, session_id)
    if format == "omni":
        return _write_bundle(db, record, file)
    if format == "markdown":
        entries = (link.entry for link in chain.links_from(db, record.head, 0))
        title = record.session.title or record.session.name or session_id
        file.write(markdown.export(entries, title, record.system).encode())
        return []
    form = OPENAI if format == "openai" else ANTHROPIC
    context = derive(chain.links_since_clear(db, record.head), form.engine, window=sys.maxsize)
    encoded = msgspec.json.encode(form.export(context.messages, record.system))
    file.writelines((msgspec.json.format(encoded), b"\n"))
    return [note.text for note in context.notes]


def _write_bundle(db: Db, record: Record, file: BinaryIO) -> list[str]:
    session = record.session
    fields = msgspec.structs.asdict(session).items()
    about = omni.About(
        **{name: value for name, value in fields if name in omni.About.__struct_fields__},
        system=record.system,
        state="stopped" if record.state in ("running", "waiting") else record.state,
        paused=record.paused,
        archived=record.archived,
        draft=unsent.draft(db, session.id),
        queue=[waiting.message for waiting in unsent.queue(db, session.id)],
    )
    log, keys = logs.dump(db, record)
    omni.write(file, about, log, (chain.get_entry(db, key) for key in keys))
    if record.head is None or len(keys) > chain.get_node(db, record.head).depth:
        return ["It holds the old revisions too, with all that was dropped or edited."] * bool(keys)
    return []
