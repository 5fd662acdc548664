"""Parsing a line from the socket into a request, or into the reason for refusing it."""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct, UnsetType

from omni_daemon.servers.dispatch import request_type
from omni_protocol import framing, limits, version
from omni_protocol.decoding import decode_json
from omni_protocol.errors import OmniError, Problem
from omni_protocol.framing import Frame, RequestId
from omni_protocol.messages import first_line
from omni_protocol.requests import Request
from omni_protocol.requests.daemon import GetStatus, Hello, Stop

_decode_frame = msgspec.json.Decoder(Frame).decode
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
# A client of any version must be able to replace this daemon.
_IN_EVERY_PROTOCOL = (Hello.method, GetStatus.method, Stop.method)
# Lua and PHP write an empty object as [].
_NO_PARAMS = (b"null", b"[]")


class Refusal(Struct):
    code: int
    problem: Problem


class _Identified(Struct):
    id: RequestId


def parse(
    line: bytes, protocol: int | None
) -> tuple[RequestId | UnsetType, Request[Any] | Refusal]:
    """Returns the request's id, which is unset if it wants no answer, and the request.

    `protocol` is the version that the client gave in its hello.
    """
    try:
        frame = _decode_frame(line)
    except _UNREADABLE as error:
        is_json = isinstance(error, msgspec.ValidationError)
        return _id_in(line), _invalid(
            framing.INVALID_REQUEST if is_json else framing.PARSE_ERROR, error
        )
    if frame.method is None:
        return _id_in(line), _invalid(framing.INVALID_REQUEST, "It names no method.")
    return frame.id, _handshake_fault(frame.method, protocol) or _request(frame.method, frame)


def _handshake_fault(method: str, protocol: int | None) -> Refusal | None:
    if protocol is None and method != Hello.method:
        hint = f'Give it the params {{"protocol": {version.PROTOCOL}}}.'
        problem = Problem("usage", "The first request must be hello.", hint)
    elif protocol != version.PROTOCOL and method not in _IN_EVERY_PROTOCOL:
        message = f"The daemon speaks protocol {version.PROTOCOL}, not {protocol}."
        problem = Problem("version", message, "Upgrade the older one, then `omni daemon stop`.")
    else:
        return None
    return Refusal(framing.INVALID_REQUEST, problem)


def _request(method: str, frame: Frame) -> Request[Any] | Refusal:
    try:
        params = b"{}" if memoryview(frame.params) in _NO_PARAMS else frame.params
        request: Request[Any] = msgspec.json.decode(params, type=request_type(method))
        return request
    except OmniError as error:
        return Refusal(framing.UNKNOWN_METHOD, error.problem)
    except _UNREADABLE as error:
        return _invalid(framing.INVALID_PARAMS, error)


def _invalid(code: int, reason: object) -> Refusal:
    message = f"The request is not valid: {first_line(str(reason), 300)}"
    return Refusal(code, Problem("usage", message))


def _id_in(line: bytes) -> RequestId:
    """Finds the id leniently, so that the sender of an invalid line still gets an answer."""
    with suppress(ValueError):
        if len(line) <= limits.MIB:
            return decode_json(line, _Identified).id
    return None
