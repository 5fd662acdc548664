"""Running a request's operation, after the gate if the caller is an agent or uses HTTP."""

import difflib
import importlib
import pkgutil
from typing import Any, TypeVar

from omni_daemon import features
from omni_daemon.features.approvals import gate
from omni_daemon.features.caller import Caller
from omni_daemon.features.exchange import catch_up
from omni_daemon.features.registry import OPERATIONS
from omni_daemon.runtime.daemon import Daemon
from omni_protocol import requests
from omni_protocol.errors import OmniError
from omni_protocol.requests import Request
from omni_protocol.requests.daemon import Hello, Stop

T = TypeVar("T")

# Importing a module registers its operations. It has the same name as their requests' module.
_VERBS = {module.name for module in pkgutil.iter_modules(requests.__path__)}
for _module in pkgutil.walk_packages(features.__path__, f"{features.__name__}."):
    if _module.name.rpartition(".")[2] in _VERBS:
        importlib.import_module(_module.name)


def request_type(method: str) -> type[Request[Any]]:
    if method not in OPERATIONS:
        close = difflib.get_close_matches(method[:100], OPERATIONS, 1)
        hint = f"Did you mean {close[0]}?" if close else None
        raise OmniError("version", f"This daemon has no method {method[:100]}.", hint)
    return OPERATIONS[method].request_type


async def dispatch(daemon: Daemon, caller: Caller, request: Request[T]) -> T:
    is_change = request.effect != "reads"
    if daemon.stopping.is_set() and (is_change or isinstance(request, Hello)):
        raise OmniError("daemon", "The daemon is stopping.", "Run the command again.")
    keeps_busy = is_change and not isinstance(request, Stop)
    if keeps_busy:
        daemon.changes_under_way += 1
    try:
        with daemon.database.explaining_errors():
            if is_change and (caller.is_agent or caller.is_http):
                request = await gate.admit(daemon, caller, request)
            await catch_up.before(daemon, caller, request)
            result: T = await OPERATIONS[request.method].run(daemon, caller, request)
    finally:
        daemon.trimmer.trim_when_quiet()
        if keeps_busy:
            daemon.changes_under_way -= 1
    return result
