import os

from omni_daemon.operations import operation
from omni_daemon.operations.caller import Caller
from omni_daemon.running.service import Service
from omni_protocol import paths, version
from omni_protocol.errors import OmniError
from omni_protocol.requests.daemon import DaemonState, GetStatus, Greeting, Hello, Stop

# Read once, because an upgrade replaces the file under a running daemon.
_BUILD = version.build()


@operation
async def hello(service: Service, caller: Caller, request: Hello) -> Greeting:
    env = request.env
    if env and ("\0" in "".join([*env, *env.values()]) or "=" in "".join(env) or "" in env):
        raise OmniError("usage", "`env` holds a name or value that no process can have.")
    caller.introduce(service, request)
    host = os.uname().nodename
    return Greeting(version.PROTOCOL, version.VERSION, _BUILD, host, caller.is_agent)


@operation
async def get_status(service: Service, caller: Caller, request: GetStatus) -> DaemonState:
    return DaemonState(
        pid=os.getpid(),
        version=version.VERSION,
        socket=paths.socket_file(),
        store=service.database.path,
        config=service.config.path,
        http=service.http_url,
        http_problem=service.http_problem,
        token_file=service.token_file,
        turns=len(service.turns),
        engines=len(service.pool.engines),
    )


@operation
async def stop(service: Service, caller: Caller, request: Stop) -> bool:
    async with service.committing:
        is_busy = service.turns or service.pool.is_working or service.changes_under_way
        if request.if_idle and is_busy:
            return False
        service.stopping.set()
    return True
