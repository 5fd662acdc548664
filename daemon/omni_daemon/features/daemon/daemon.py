"""`omni daemon`: the handshake that opens a connection, the daemon's status, and stopping it."""

import os

from omni_daemon.features.caller import AGENT, Caller
from omni_daemon.features.registry import operation
from omni_daemon.runtime.daemon import Daemon
from omni_protocol import paths, version
from omni_protocol.errors import OmniError
from omni_protocol.requests.daemon import DaemonState, GetStatus, Greeting, Hello, Stop

# Read once, because an upgrade replaces the file under a running daemon.
_BUILD = version.build()


@operation
async def hello(daemon: Daemon, caller: Caller, request: Hello) -> Greeting:
    env = request.env
    if env and ("\0" in "".join([*env, *env.values()]) or "=" in "".join(env) or "" in env):
        raise OmniError("usage", "`env` holds a name or value that no process can have.")
    _identify(daemon, caller, request)
    host = os.uname().nodename
    return Greeting(
        protocol=version.PROTOCOL,
        version=version.VERSION,
        build=_BUILD,
        host=host,
        is_agent=caller.is_agent,
    )


def _identify(daemon: Daemon, caller: Caller, hello: Hello) -> None:
    caller.cwd, caller.terminal, caller.session = hello.cwd, hello.terminal, hello.session
    if not caller.is_agent:
        caller.client = hello.client
        caller.env = None if hello.env is None else daemon.intern(hello.env)
        return
    # An agent may choose neither its name nor the PATH and account that a turn would run with.
    own = caller.own_session(daemon)
    caller.client = f"{AGENT} in {own}" if own else AGENT
    caller.env = daemon.session(own).env if own else None
    if hello.session in (None, ".", (caller.env or {}).get("OMNI_SESSION")):
        caller.session = own


@operation
async def get_status(daemon: Daemon, caller: Caller, request: GetStatus) -> DaemonState:
    return DaemonState(
        pid=os.getpid(),
        version=version.VERSION,
        socket=paths.socket_file(),
        store=daemon.database.path,
        config=daemon.config.path,
        http=daemon.http.url,
        http_problem=daemon.http.problem,
        token_file=daemon.http.token_file,
        turns=len(daemon.turns),
        engines=daemon.engine_count,
    )


@operation
async def stop(daemon: Daemon, caller: Caller, request: Stop) -> bool:
    async with daemon.commit_lock:
        if request.if_idle and daemon.is_busy:
            return False
        daemon.stopping.set()
    return True
