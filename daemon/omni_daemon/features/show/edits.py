"""The changes that a reply makes to files, for a client that draws them itself."""

from omni_daemon.engines.tool_summaries import edits_of
from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session_to_read
from omni_daemon.features.registry import operation
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import chain, message_refs
from omni_daemon.store.database import Db
from omni_protocol.requests.edits import Edits, GetEdits


@operation
async def get_edits(daemon: Daemon, caller: Caller, request: GetEdits) -> Edits:
    record = find_session_to_read(daemon, caller, request.session)

    def read(db: Db) -> Edits:
        session_id = record.session.id
        nodes = (message_refs.locate(db, session_id, record.head, m) for m in request.messages)
        messages = (chain.get_message(db, node.entry) for node in nodes)
        return {each.id: {call.id: edits_of(call) for call in each.calls} for each in messages}

    return await daemon.database.read(read, is_short=len(request.messages) == 1)
