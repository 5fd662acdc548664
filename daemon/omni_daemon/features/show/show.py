"""`omni show`: reading a session's transcript, or a part of it."""

from omni_daemon.features.caller import Caller
from omni_daemon.features.files.call_diffs import add_diffs
from omni_daemon.features.lookup import find_revision
from omni_daemon.features.registry import operation
from omni_daemon.history.ranges import is_range, parse_range
from omni_daemon.history.tokens import NEUTRAL
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.sizes import scale_of
from omni_daemon.store import message_refs, transcripts, turn_pages
from omni_daemon.store.database import Db
from omni_daemon.store.sessions import StoredSession
from omni_protocol.requests.show import ListTurns, Show, Turns
from omni_protocol.views import Transcript


async def read_page(
    daemon: Daemon, record: StoredSession, last: int | None, before: int | None, *, brief: bool
) -> Transcript:
    config = daemon.config.last_good()

    def read(db: Db) -> Transcript:
        scale = NEUTRAL if brief else scale_of(db, config, record)
        return transcripts.page(db, record, last, before, brief, scale)

    return await daemon.database.read(read, is_short=brief and last is not None and last <= 100)


@operation
async def show(daemon: Daemon, caller: Caller, request: Show) -> Transcript:
    named = find_revision(daemon, caller, request.session)
    transcript = await _read(daemon, named.record, request)
    db, session_id = daemon.database.reader, named.record.session.id
    transcript.notes[:0] = transcripts.revision_notes(db, session_id, named.revision)
    if request.diffs:
        await add_diffs(daemon, transcript.messages)
    return transcript


async def _read(daemon: Daemon, record: StoredSession, request: Show) -> Transcript:
    if request.message is None:
        return await read_page(daemon, record, request.last, request.before, brief=request.brief)
    if is_range(request.message):
        indexes = parse_range(request.message, record.session.message_count)
        return await read_page(daemon, record, len(indexes), indexes.stop, brief=request.brief)
    db = daemon.database.reader
    node = message_refs.locate(db, record.session.id, record.head, request.message)
    scale = scale_of(db, daemon.config.last_good(), record)
    return transcripts.one_message(db, record, node, request.brief, scale)


@operation
async def list_turns(daemon: Daemon, caller: Caller, request: ListTurns) -> Turns:
    record = find_revision(daemon, caller, request.session).record
    config = daemon.config.last_good()

    def read(db: Db) -> Turns:
        within = _indexes(db, record, request.messages)
        if request.before is not None:
            within = range(within.start, min(within.stop, request.before))
        scale = scale_of(db, config, record)
        return Turns(record.session, turn_pages.page(db, record, within, request.last, scale))

    return await daemon.database.read(read)


def _indexes(db: Db, record: StoredSession, reference: str | None) -> range:
    count = record.session.message_count
    if reference is None:
        return range(count)
    if is_range(reference):
        return parse_range(reference, count)
    node = message_refs.locate(db, record.session.id, record.head, reference)
    return range(node.count - 1, node.count)
