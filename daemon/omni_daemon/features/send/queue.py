"""`omni queue`: listing and changing the messages that wait for a session's turn to end."""

from msgspec.structs import replace

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session, find_session_to_read
from omni_daemon.features.registry import operation
from omni_daemon.features.send.submit import make_prompt
from omni_daemon.features.sessions.trust import require_trust
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import drafts, queues, turns
from omni_daemon.store.writer import Writer
from omni_protocol.errors import OmniError
from omni_protocol.hints import Hint, Suggestion
from omni_protocol.messages import is_attached
from omni_protocol.requests.queue import ChangeQueue, GetQueue
from omni_protocol.views import Queued


@operation
async def get_queue(daemon: Daemon, caller: Caller, request: GetQueue) -> list[Queued]:
    session_id = find_session_to_read(daemon, caller, request.session).session.id
    return queues.shown(daemon.database.reader, session_id)


@operation
async def change_queue(daemon: Daemon, caller: Caller, request: ChangeQueue) -> list[Queued]:
    session_id = find_session(daemon, caller, request.session).session.id
    env = caller.required_env(daemon, session_id) if request.release else None
    changed = (*request.texts, *request.drop, *request.retract, *request.hold)

    def change(writer: Writer) -> list[Queued]:
        by_id = {
            waiting.message.id: waiting for waiting in queues.of_session(writer.db, session_id)
        }
        if not by_id.keys() >= {*changed}:
            message = "That message has left the queue, so nothing was changed."
            hint = Hint(Suggestion("queue", session_id), " lists what waits.")
            raise OmniError("conflict", message, hint)
        for message_id, text in request.texts.items():
            old = by_id[message_id].message
            new = make_prompt(text, tuple(filter(is_attached, old.parts)), literal=old.literal)
            by_id[message_id].message = replace(new, id=old.id)
        for message_id in request.hold:
            by_id[message_id].held = True
        for message_id in (*request.texts, *request.hold):
            queues.update(writer.db, by_id[message_id])
        for message_id in (*request.drop, *request.retract):
            queues.dequeue(writer.db, by_id[message_id])
        if retracted := [by_id[message_id].message for message_id in request.retract]:
            texts = (*(each.own_text for each in retracted), drafts.get(writer.db, session_id))
            writer.set_draft("\n\n".join(filter(None, texts)), by="")
            writer.give_back_attachments(retracted)
        turns.finish_replay(writer)  # Its last prompts may just have been dropped.
        writer.queue_changed()
        if env is not None:
            require_trust(daemon, caller, writer.session, env)
            turns.release(writer, env)
        return queues.shown(writer.db, session_id)

    async with daemon.session(session_id).holding_back(changed):
        return await daemon.update(session_id, change)
