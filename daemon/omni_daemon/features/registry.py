"""What the daemon can be asked to do. The socket, HTTP and ACP all end up here.

A feature's module registers its functions with `operation`. servers/dispatch.py imports each one
that has the name of a module in omni_protocol.requests.
"""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, get_type_hints

from omni_daemon.features.caller import Caller
from omni_daemon.runtime.daemon import Daemon
from omni_protocol.requests import Request

Operation = Callable[[Daemon, Caller, Any], Awaitable[Any]]
F = TypeVar("F", bound=Operation)

OPERATIONS: dict[str, tuple[type[Request[Any]], Operation]] = {}


def operation(function: F) -> F:
    """Makes `function` answer the method of its `request` parameter's type."""
    request_type = get_type_hints(function)["request"]
    OPERATIONS[request_type.method] = request_type, function
    return function
