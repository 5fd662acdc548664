"""JSON-RPC 2.0, one UTF-8 object a line."""

from typing import Literal

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from omni_protocol.errors import Problem

PARSE_ERROR, INVALID_REQUEST, UNKNOWN_METHOD, INVALID_PARAMS = -32700, -32600, -32601, -32602
# For every other problem; `data.kind` tells them apart.
FAILED = -32000

RequestId = int | str | None


class Fault(Struct):
    code: int
    message: str
    data: Problem


class Frame(Struct, kw_only=True):
    """Any line, with its payload left undecoded until the method is known."""

    jsonrpc: Literal["2.0"]
    id: RequestId | UnsetType = UNSET
    method: str | None = None
    params: Raw = Raw(b"{}")
    result: Raw = Raw(b"null")
    error: Fault | None = None


def _line(**fields: object) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", **fields}) + b"\n"


def request_line(request_id: RequestId, method: str, params: object) -> bytes:
    return _line(id=request_id, method=method, params=params)


def notification_line(method: str, params: object) -> bytes:
    return _line(method=method, params=params)


def result_line(request_id: RequestId, result: object) -> bytes:
    return _line(id=request_id, result=result)


def error_line(request_id: RequestId, problem: Problem, code: int = FAILED) -> bytes:
    return _line(id=request_id, error=Fault(code, problem.message, problem))
