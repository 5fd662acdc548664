"""JSON-RPC 2.0, with one UTF-8 object on each line. It does no I/O.

The daemon's socket, the engines and editors all use it. `lines.py` splits the stream.
"""

from typing import Any, Generic, Literal, TypeVar

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from omni_protocol.errors import Problem

PARSE_ERROR, INVALID_REQUEST, UNKNOWN_METHOD, INVALID_PARAMS = -32700, -32600, -32601, -32602
# Every other problem has this code, and `data.kind` tells them apart.
FAILED = -32000

RequestId = int | str | None

T = TypeVar("T")


class Fault(Struct):
    code: int
    message: str
    data: Problem


class Frame(Struct, kw_only=True):
    """A line of omni's own protocol. The payload is decoded later, once the method is known."""

    jsonrpc: Literal["2.0"]
    id: RequestId | UnsetType = UNSET
    method: str | None = None
    params: Raw = Raw(b"{}")
    result: Raw = Raw(b"null")
    error: Fault | None = None


class ForeignFault(Struct):
    code: int = 0
    message: str = ""
    data: Any = None


class ForeignFrame(Struct, kw_only=True):
    """A line from an engine or an editor. Read it with `decoding.decode`, which is lenient.

    A request has `method` and `id`, a notification only `method`, and a response only `id`.
    The "jsonrpc" field is not required, because Codex omits it.
    """

    id: RequestId | UnsetType = UNSET
    method: str | None = None
    params: Any = None
    result: Any = None
    error: ForeignFault | None = None


class PendingCalls(Generic[T]):
    """Numbers outgoing requests, and remembers who waits for the response to each."""

    def __init__(self) -> None:
        self._last_id = 0
        self._waiters: dict[RequestId | UnsetType, T] = {}

    def add(self, waiter: T) -> int:
        """Returns the id to send the request with."""
        self._last_id += 1
        self._waiters[self._last_id] = waiter
        return self._last_id

    def pop(self, request_id: RequestId | UnsetType) -> T | None:
        """Returns None if the request is unknown, answered or withdrawn."""
        return self._waiters.pop(request_id, None)


def _line(**fields: object) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", **fields}) + b"\n"


def request_line(request_id: RequestId, method: str, params: object) -> bytes:
    return _line(id=request_id, method=method, params=params)


def notification_line(method: str, params: object) -> bytes:
    return _line(method=method, params=params)


def result_line(request_id: RequestId, result: object) -> bytes:
    return _line(id=request_id, result=result)


def foreign_error_line(request_id: RequestId, error: ForeignFault | str) -> bytes:
    return _line(id=request_id, error=error)


def error_line(request_id: RequestId, problem: Problem, code: int = FAILED) -> bytes:
    return _line(id=request_id, error=Fault(code, problem.message, problem))
