"""The table of operations. The socket, HTTP and the doctor all reach the daemon through it.

A feature's module registers its functions with `operation`, and servers/dispatch.py imports every
module that is named like one in omni_protocol.requests. The operation that a command exists for has
the command's name. Any other is named after its request.
"""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar, get_type_hints

from omni_daemon.features.caller import Caller
from omni_daemon.runtime.daemon import Daemon
from omni_protocol.requests import Request

Handler = Callable[[Daemon, Caller, Any], Awaitable[Any]]
F = TypeVar("F", bound=Handler)


class Operation(NamedTuple):
    request_type: type[Request[Any]]
    run: Handler


OPERATIONS: dict[str, Operation] = {}
"""The operations by method name. It is filled on import and never changes afterwards."""


def operation(function: F) -> F:
    """Makes `function` answer the method of its `request` parameter's type."""
    request_type = get_type_hints(function)["request"]
    OPERATIONS[request_type.method] = Operation(request_type, function)
    return function
