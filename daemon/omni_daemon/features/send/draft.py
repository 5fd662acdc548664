"""`omni draft`: the text that a user has begun to write for a session and not sent."""

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session, find_session_to_read
from omni_daemon.features.registry import operation
from omni_daemon.features.send.submit import require_attachable, require_text_size
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import drafts
from omni_protocol.requests.draft import ChangeDraftAttachments, GetDraft, SetDraft


@operation
async def get_draft(daemon: Daemon, caller: Caller, request: GetDraft) -> str:
    session_id = find_session_to_read(daemon, caller, request.session).session.id
    return drafts.get(daemon.database.reader, session_id)


@operation
async def set_draft(daemon: Daemon, caller: Caller, request: SetDraft) -> None:
    require_text_size(request.text)
    session_id = find_session(daemon, caller, request.session).session.id
    await daemon.update(session_id, lambda w: w.set_draft(request.text, caller.terminal or ""))


@operation
async def change_draft_attachments(
    daemon: Daemon, caller: Caller, request: ChangeDraftAttachments
) -> list[str]:
    require_attachable(request.add)
    session_id = find_session(daemon, caller, request.session).session.id
    return await daemon.update(
        session_id, lambda writer: writer.change_draft_attachments(request.add, request.keep)
    )
