"""`omni archive`: hiding a session from the list, and releasing its engine."""

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session
from omni_daemon.features.registry import operation
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import turns
from omni_daemon.store.effects import EngineOutOfSync
from omni_daemon.store.writer import Writer
from omni_protocol.requests.archive import Archive
from omni_protocol.views import Session


@operation
async def archive(daemon: Daemon, caller: Caller, request: Archive) -> Session:
    def change(writer: Writer) -> Session:
        writer.record.require_no_turn()
        turns.hold(writer)
        writer.record.archived = True
        writer.effects.append(EngineOutOfSync())
        writer.record.paused = False
        return writer.session

    return await daemon.update(find_session(daemon, caller, request.session).session.id, change)
