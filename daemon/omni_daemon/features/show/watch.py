"""`omni watch` and `omni wait`: subscribing to events, as every client that follows a turn does."""

from omni_daemon.features.approvals.inbox import waiting_items
from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session_to_read
from omni_daemon.features.registry import operation
from omni_daemon.features.show.show import read_page
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import drafts, queues
from omni_protocol.errors import OmniError
from omni_protocol.requests.watch import Snapshot, Subscribe, Subscribed, Unsubscribe
from omni_protocol.views import Transcript


@operation
async def watch(daemon: Daemon, caller: Caller, request: Subscribe) -> Subscribed:
    if caller.listener is None:
        raise OmniError("usage", "This connection cannot receive events.")
    hub, db = daemon.hub, daemon.database.reader
    async with daemon.commit_lock:
        record = None if request.all else find_session_to_read(daemon, caller, request.session)
        session_id = record.session.id if record else None
        hub.subscribe(caller.listener, session_id)
        if request.cursor and hub.replay(caller.listener, session_id, request.cursor):
            return Subscribed(cursor=request.cursor, resumed=True, snapshot=None)
        cursor = hub.cursor
        if record is None or session_id is None:
            return Subscribed(cursor=cursor, resumed=False, snapshot=None)
        turn = daemon.turn_of(session_id)
        thinking, text = turn.streaming if turn else ("", "")
        snapshot = Snapshot(
            transcript=Transcript(record.session, [], []),
            thinking=thinking,
            text=text,
            inbox=[item for item in waiting_items(daemon) if item.session == session_id],
            queue=queues.shown(db, session_id),
            draft=drafts.get(db, session_id),
            draft_attachments=drafts.attachment_names(db, session_id),
            work=daemon.work_of(session_id),
        )
    # A history is immutable, so it can be read outside the lock and still match the cursor.
    snapshot.transcript = await read_page(daemon, record, request.last, None, brief=True)
    return Subscribed(cursor=cursor, resumed=False, snapshot=snapshot)


@operation
async def unsubscribe(daemon: Daemon, caller: Caller, request: Unsubscribe) -> None:
    session_id = (
        request.session and find_session_to_read(daemon, caller, request.session).session.id
    )
    if caller.listener:
        daemon.hub.unsubscribe(caller.listener, session_id)
