from msgspec.structs import replace

from omni_daemon.operations import operation
from omni_daemon.operations.caller import Caller
from omni_daemon.operations.prompts import make_prompt, require_text_size
from omni_daemon.operations.trust import require_trust
from omni_daemon.running.service import Service
from omni_daemon.store import turns, unsent
from omni_daemon.store.writer import Writer
from omni_protocol.errors import OmniError
from omni_protocol.messages import is_attached
from omni_protocol.requests.unsent import ChangeQueue, GetDraft, GetQueue, SetDraft
from omni_protocol.views import Queued


@operation
async def get_draft(service: Service, caller: Caller, request: GetDraft) -> str:
    session_id = caller.find(service, request.session, "read").session.id
    return unsent.draft(service.database.glance, session_id)


@operation
async def set_draft(service: Service, caller: Caller, request: SetDraft) -> None:
    require_text_size(request.text)
    session_id = caller.find(service, request.session).session.id
    await service.update(session_id, lambda w: w.set_draft(request.text, caller.terminal or ""))


@operation
async def get_queue(service: Service, caller: Caller, request: GetQueue) -> list[Queued]:
    session_id = caller.find(service, request.session, "read").session.id
    return unsent.shown_queue(service.database.glance, session_id)


@operation
async def change_queue(service: Service, caller: Caller, request: ChangeQueue) -> list[Queued]:
    session_id = caller.find(service, request.session).session.id
    env = caller.required_env(service, session_id) if request.release else None

    def change(writer: Writer) -> list[Queued]:
        by_id = {waiting.message.id: waiting for waiting in unsent.queue(writer.db, session_id)}
        if not by_id.keys() >= {*request.texts, *request.drop, *request.hold}:
            message = "That message has left the queue, so nothing was changed."
            raise OmniError("conflict", message, f"`omni queue {session_id}` lists what waits.")
        for message_id, text in request.texts.items():
            old = by_id[message_id].message
            new = make_prompt(text, tuple(filter(is_attached, old.parts)), old.literal)
            by_id[message_id].message = replace(new, id=old.id)
        for message_id in request.hold:
            by_id[message_id].held = True
        for message_id in (*request.texts, *request.hold):
            unsent.update(writer.db, by_id[message_id])
        for message_id in request.drop:
            unsent.dequeue(writer.db, by_id[message_id])
        writer.queue_changed()
        if env is not None:
            require_trust(service, caller, writer.session, env)
            turns.release(writer, env)
        return unsent.shown_queue(writer.db, session_id)

    return await service.update(session_id, change)
