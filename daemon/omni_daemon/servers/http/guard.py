"""The checks that every HTTP request must pass before it is routed, and the error responses."""

import hmac
from collections.abc import Mapping
from contextlib import suppress

import msgspec
import trio
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from omni_protocol import limits
from omni_protocol.errors import ErrorKind, Problem

_STATUSES: dict[ErrorKind, int] = {
    "usage": 400,
    "forbidden": 403,
    "untrusted": 403,
    "not_found": 404,
    "conflict": 409,
    "directory_gone": 409,
    "too_large": 413,
    "unsupported": 422,
    "daemon": 503,
}
_DRAIN_SECONDS = 2

Extra = Mapping[str, str] | None


def json_response(value: object, status: int = 200, headers: Extra = None) -> Response:
    return encoded_response(msgspec.json.encode(value), status, headers)


def encoded_response(body: bytes, status: int = 200, headers: Extra = None) -> Response:
    headers = {**(headers or {}), "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return Response(body, status, headers, "application/json")


def error_response(problem: Problem, status: int | None = None, headers: Extra = None) -> Response:
    return json_response({"error": problem}, status or _STATUSES.get(problem.kind, 500), headers)


class Guard:
    """ASGI middleware that checks a request, and puts its whole body in `scope["body"]`."""

    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self._app = app
        self._token = token.encode()
        self._hosts = [f"{name}:{port}" for name in ("127.0.0.1", "localhost")]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        elif scope["type"] == "http":
            with suppress(ClientDisconnect):
                await self._answer(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Headers(scope=scope))
        body, size = [], 0
        # A refused body is read too, for a while: most clients see no answer until theirs is sent.
        with trio.CancelScope() as reading:
            if refusal:
                reading.relative_deadline = _DRAIN_SECONDS
            async for chunk in Request(scope, receive).stream():
                size += len(chunk)
                if not refusal and size > limits.PROPOSAL_BYTES:
                    refusal, reading.relative_deadline = _too_large(), _DRAIN_SECONDS
                if not refusal:
                    body.append(chunk)
        await (refusal or self._app)({**scope, "body": b"".join(body)}, receive, send)

    def _refusal(self, headers: Headers) -> Response | None:
        # This blocks DNS rebinding: a page that points its own name here still sends that name.
        if headers.get("host", "").lower() not in self._hosts:
            hint = f"Use http://{self._hosts[0]}."
            return error_response(Problem("forbidden", "The Host header is foreign.", hint))
        if any(o.removeprefix("http://") not in self._hosts for o in headers.getlist("origin")):
            message = "The Origin header is foreign: web pages may not call this server."
            return error_response(Problem("forbidden", message))
        scheme, _, given = headers.get("authorization", "").partition(" ")
        is_right = hmac.compare_digest(given.strip().encode("latin-1"), self._token)
        if scheme.lower() != "bearer" or not is_right:
            message = f"The bearer token is {'wrong' if given else 'missing'}."
            hint = "Send `Authorization: Bearer TOKEN`. `omni daemon status` names its file."
            challenge = {"WWW-Authenticate": "Bearer"}
            return error_response(Problem("forbidden", message, hint), 401, challenge)
        length = headers.get("content-length", "")
        return _too_large() if length.isdecimal() and int(length) > limits.PROPOSAL_BYTES else None


def _too_large() -> Response:
    message = f"The body is over {limits.PROPOSAL_BYTES // limits.MIB} MiB."
    return error_response(Problem("too_large", message, "Put the text in a file, and name that."))
