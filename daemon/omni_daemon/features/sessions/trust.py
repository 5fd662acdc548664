"""`--trust`: letting a folder's own hooks, MCP servers and settings run."""

from omni_daemon.engines.base import Environment
from omni_daemon.features.caller import Caller
from omni_daemon.features.registry import operation
from omni_daemon.runtime import trusted_folders
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.settings import directory
from omni_daemon.runtime.spec import spec_for
from omni_protocol.requests.trust import Trust
from omni_protocol.views import Session


@operation
async def trust(daemon: Daemon, caller: Caller, request: Trust) -> None:
    if request.folder is None:
        caller.trusts_next_folder = True
    else:
        trusted_folders.grant(directory(request.folder, caller.cwd))


def grant_if_offered(caller: Caller, cwd: str) -> None:
    """Trusts `cwd` if the user gave `--trust`. That covers one folder, as a chat may move on."""
    if caller.trusts_next_folder:
        trusted_folders.grant(cwd)
        caller.trusts_next_folder = False


def require_trust(
    daemon: Daemon, caller: Caller, session: Session, env: Environment | None
) -> None:
    """Refuses an untrusted folder before anything is stored. The pool checks again later."""
    grant_if_offered(caller, session.cwd)
    if env is not None:
        spec_for(daemon.config.last_good(), session, None, env).require_trust()
