"""The one door to the operations."""

import difflib
import importlib
import pkgutil
from typing import Any, TypeVar

from omni_daemon import operations
from omni_daemon.operations import OPERATIONS
from omni_daemon.operations.caller import Caller
from omni_daemon.running.service import Service
from omni_daemon.servers import gate
from omni_protocol.errors import OmniError
from omni_protocol.requests import Request
from omni_protocol.requests.daemon import Hello, Stop

T = TypeVar("T")

for _module in pkgutil.iter_modules(operations.__path__):
    importlib.import_module(f"{operations.__name__}.{_module.name}")


def request_type(method: str) -> type[Request[Any]]:
    if method not in OPERATIONS:
        close = difflib.get_close_matches(method[:100], OPERATIONS, 1)
        hint = f"Did you mean {close[0]}?" if close else None
        raise OmniError("version", f"This daemon has no method {method[:100]}.", hint)
    return OPERATIONS[method][0]


async def dispatch(service: Service, caller: Caller, request: Request[T]) -> T:
    is_change = request.effect != "reads"
    if service.stopping.is_set() and (is_change or isinstance(request, Hello)):
        raise OmniError("daemon", "The daemon is stopping.", "Run the command again.")
    keeps_busy = is_change and not isinstance(request, Stop)
    service.changes_under_way += keeps_busy
    try:
        with service.database.explaining_errors():
            if is_change and (caller.is_agent or caller.is_http):
                request = await gate.admit(service, caller, request)
            result: T = await OPERATIONS[request.method][1](service, caller, request)
    finally:
        service.changes_under_way -= keeps_busy
        service.tidier.postpone()
    return result
