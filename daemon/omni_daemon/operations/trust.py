from omni_daemon.engines.base import Environment
from omni_daemon.operations import operation
from omni_daemon.operations.caller import Caller
from omni_daemon.running import trust
from omni_daemon.running.service import Service
from omni_daemon.running.settling import directory
from omni_daemon.running.setups import setup_for
from omni_protocol.requests.trust import Trust
from omni_protocol.views import Session


@operation
async def trust_folder(service: Service, caller: Caller, request: Trust) -> None:
    if request.folder is None:
        caller.trusts_next_folder = True
    else:
        trust.grant(directory(request.folder, caller.cwd))


def grant_if_offered(caller: Caller, cwd: str) -> None:
    """`--trust` is good for one folder, since a chat may later move to another."""
    if caller.trusts_next_folder:
        trust.grant(cwd)
        caller.trusts_next_folder = False


def require_trust(
    service: Service, caller: Caller, session: Session, env: Environment | None
) -> None:
    """Refuses a request before it stores anything. The pool checks again as the engine starts."""
    grant_if_offered(caller, session.cwd)
    if env is not None:
        setup_for(service.config.last_good(), session, None, env).require_trust()
