from omni_daemon.engines.hook_notes import hook_notes
from omni_daemon.history.visible import in_plain_words
from omni_daemon.operations import operation
from omni_daemon.operations.caller import Caller
from omni_daemon.operations.inbox import waiting_items
from omni_daemon.running.service import Service
from omni_daemon.running.setups import setup_for
from omni_daemon.store import anchors, chain, transcripts, unsent
from omni_daemon.store.database import Db
from omni_daemon.store.records import Record
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message
from omni_protocol.requests.reading import (
    GetContext,
    Show,
    Snapshot,
    Subscribe,
    Subscribed,
    Unsubscribe,
)
from omni_protocol.views import ShownNote, Transcript


async def _page(
    service: Service, record: Record, last: int | None, before: int | None, brief: bool
) -> Transcript:
    return await service.database.read(
        lambda db: transcripts.page(db, record, last, before, brief),
        is_short=last is not None and last <= 100,
    )


@operation
async def show(service: Service, caller: Caller, request: Show) -> Transcript:
    record = caller.find(service, request.session, "read")
    if request.message is None:
        return await _page(service, record, request.last, request.before, request.brief)
    db = service.database.glance
    node = anchors.locate(db, record.session.id, record.head, request.message)
    return transcripts.one_message(db, record, node, request.brief)


@operation
async def get_context(service: Service, caller: Caller, request: GetContext) -> Transcript:
    record = caller.find(service, request.session, "read")
    setup = setup_for(service.config.get(), record.session, record.system, {})
    runner = service.runners.get(record.session.id)
    of_hooks = hook_notes(runner.seat.hook_texts(record) if runner else ())

    def derive(db: Db) -> Transcript:
        links = chain.links_since_clear(db, record.head)
        context = setup.context(links)
        index_of = {k.entry.id: k.count - 1 for k in links if isinstance(k.entry, Message)}
        shown = [
            transcripts.shown_message(in_plain_words(m), index_of.get(m.id), request.brief)
            for m in context.messages
        ]
        notes = [ShownNote(note.kind, note.text, None) for note in context.notes]
        notes += (ShownNote("engine", text, None) for text in of_hooks)
        if (system := setup.launch.system) and setup.adapter.takes_system_prompt:
            notes.insert(0, ShownNote("system", f"System instructions: {system}", None))
        return Transcript(record.session, shown, notes)

    return await service.database.read(derive)


@operation
async def subscribe(service: Service, caller: Caller, request: Subscribe) -> Subscribed:
    if caller.listener is None:
        raise OmniError("usage", "This connection cannot receive events.")
    hub, db = service.hub, service.database.glance
    async with service.committing:
        record = None if request.all else caller.find(service, request.session, "read")
        session_id = record.session.id if record else None
        hub.subscribe(caller.listener, session_id)
        if request.cursor and hub.replay(caller.listener, session_id, request.cursor):
            return Subscribed(request.cursor, True, None)
        cursor = hub.cursor
        if record is None or session_id is None:
            return Subscribed(cursor, False, None)
        turn = service.runners[session_id].turn if session_id in service.runners else None
        snapshot = Snapshot(
            Transcript(record.session, [], []),
            thinking=turn.reply.thinking if turn else "",
            text=turn.reply.text if turn else "",
            inbox=[item for item in waiting_items(service) if item.session == session_id],
            queue=unsent.shown_queue(db, session_id),
            draft=unsent.draft(db, session_id),
        )
    # A chain never changes, so this is still the one that the cursor names.
    snapshot.transcript = await _page(service, record, request.last, None, brief=True)
    return Subscribed(cursor, False, snapshot)


@operation
async def unsubscribe(service: Service, caller: Caller, request: Unsubscribe) -> None:
    session_id = request.session and caller.find(service, request.session, "read").session.id
    if caller.listener:
        service.hub.unsubscribe(caller.listener, session_id)
