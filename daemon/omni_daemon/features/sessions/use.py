"""Making a session the terminal's current one, as the chat and editors do when they open it."""

from functools import partial

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session, make_current
from omni_daemon.features.registry import operation
from omni_daemon.runtime.daemon import Daemon
from omni_protocol.requests.use import Use
from omni_protocol.views import Session


@operation
async def use(daemon: Daemon, caller: Caller, request: Use) -> Session:
    session = find_session(daemon, caller, request.session).session
    await daemon.update(session.id, partial(make_current, caller))
    if request.mcp_servers is not None:
        live = daemon.session(session.id)
        live.mcp_servers = request.mcp_servers
        live.engine.prepare()
    return session
