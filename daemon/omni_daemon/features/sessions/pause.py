"""`omni pause` and `omni unpause`: holding back a session's next turns, and releasing them."""

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session
from omni_daemon.features.registry import operation
from omni_daemon.features.sessions.trust import require_trust
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import turns
from omni_daemon.store.writer import Writer
from omni_protocol.requests.pause import Pause, Unpause
from omni_protocol.views import Session


@operation
async def pause(daemon: Daemon, caller: Caller, request: Pause) -> Session:
    def change(writer: Writer) -> Session:
        writer.record.paused, writer.record.archived = True, False
        return writer.session

    return await daemon.update(find_session(daemon, caller, request.session).session.id, change)


@operation
async def unpause(daemon: Daemon, caller: Caller, request: Unpause) -> Session:
    session_id = find_session(daemon, caller, request.session).session.id
    env = caller.required_env(daemon, session_id)

    def change(writer: Writer) -> Session:
        if writer.session.queued:
            require_trust(daemon, caller, writer.session, env)
        writer.record.paused = writer.record.archived = False
        turns.release(writer, env)
        return writer.session

    return await daemon.update(session_id, change)
