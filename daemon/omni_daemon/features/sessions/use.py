from omni_daemon.features.caller import Caller
from omni_daemon.features.registry import operation
from omni_daemon.runtime.daemon import Daemon
from omni_protocol.requests.use import Use
from omni_protocol.views import Session


@operation
async def use(daemon: Daemon, caller: Caller, request: Use) -> Session:
    session = caller.find(daemon, request.session).session
    await daemon.update(session.id, caller.make_current)
    if request.mcp_servers is not None:
        live = daemon.session(session.id)
        live.mcp_servers = request.mcp_servers
        live.prepare_engine()
    return session
