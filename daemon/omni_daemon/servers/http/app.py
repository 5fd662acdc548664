"""The routes of the HTTP control server. Each makes a request of the protocol."""

import logging
import socket
from typing import TypeVar

import hypercorn.trio
import msgspec
from msgspec import Struct
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from omni_daemon.features.caller import Caller
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.servers.dispatch import dispatch
from omni_daemon.servers.encoding import Encoding
from omni_daemon.servers.http.events import EventStream
from omni_daemon.servers.http.guard import Guard, encoded_response, error_response, json_response
from omni_daemon.system.errors import problem_of
from omni_protocol.errors import OmniError, Problem
from omni_protocol.requests import Request
from omni_protocol.requests.inbox import Approval, GetApproval
from omni_protocol.requests.ls import ListSessions
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.show import Show
from omni_protocol.requests.watch import Subscribe

T = TypeVar("T")


class RerunBody(Struct, rename="camel", forbid_unknown_fields=True):
    message_id: str | int
    edited_text: str


async def _call(http: HttpRequest, request: Request[T]) -> T:
    try:
        return await dispatch(http.app.state.daemon, Caller("http", is_http=True), request)
    except Exception as error:
        raise OmniError.of(problem_of(error)) from None


async def list_sessions(http: HttpRequest) -> Response:
    encoding = Encoding((await _call(http, ListSessions())).sessions)
    return encoded_response(await encoding.finish())


async def show_session(http: HttpRequest) -> Response:
    encoding = Encoding(await _call(http, Show(session=http.path_params["id"], last=None)))
    return encoded_response(await encoding.finish())


async def stream_events(http: HttpRequest) -> Response:
    request = Subscribe(session=http.path_params["id"], cursor=http.headers.get("last-event-id"))
    return EventStream(http.app.state.daemon, request)


async def rerun(http: HttpRequest) -> Response:
    try:
        body = msgspec.json.decode(http.scope["body"].decode("utf-8-sig"), type=RerunBody)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        hint = 'Send {"messageId": "...", "editedText": "..."} as JSON, in UTF-8.'
        raise OmniError("usage", f"The body is not valid: {error}", hint) from None
    session, key = http.path_params["id"], http.headers.get("idempotency-key")
    request = Rerun(
        session=session, message=str(body.message_id), text=body.edited_text, key=key or None
    )
    try:
        accepted = await _call(http, request)
    except OmniError as error:
        if not (approval_id := error.problem.approval):
            raise
        state = _approval_state(await _call(http, GetApproval(id=approval_id)))
        status = 202 if state["status"] == "pending" else 200
        return json_response(state, status, {"Location": f"/approval/{approval_id}"})
    started = accepted.session.id
    answer = {"sessionId": started, "held": accepted.queued, "notices": accepted.notices}
    return json_response(answer, 201, {"Location": f"/session/{started}"})


async def show_approval(http: HttpRequest) -> Response:
    return json_response(_approval_state(await _call(http, GetApproval(id=http.path_params["id"]))))


def _approval_state(approval: Approval) -> dict[str, str | None]:
    state = {"approvalId": approval.id, "status": approval.status, "sessionId": approval.session}
    return state | {"reason": approval.reason}


async def _explain(http: HttpRequest, error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        return error_response(problem_of(error))
    message = f"There is no {http.method} {http.scope['path'][:200]}."
    routes = ", ".join(map(" ".join, _ENDPOINTS))
    hint = f"There are: {routes}. Only a person approves, with `omni approve`."
    return error_response(Problem("not_found", message, hint), error.status_code, error.headers)


_ENDPOINTS = {
    ("GET", "/sessions"): list_sessions,
    ("GET", "/session/{id}"): show_session,
    ("GET", "/session/{id}/events"): stream_events,
    ("POST", "/session/{id}/rerun-from-message"): rerun,
    ("GET", "/approval/{id}"): show_approval,
}


async def serve(daemon: Daemon, listening: socket.socket, token: str) -> None:
    routes = [Route(path, run, methods=[method]) for (method, path), run in _ENDPOINTS.items()]
    app = Starlette(
        routes=routes, exception_handlers={HTTPException: _explain, OmniError: _explain}
    )
    app.state.daemon = daemon
    guarded = Guard(app, listening.getsockname()[1], token)
    config = hypercorn.Config()
    config.bind = [f"fd://{listening.detach()}"]
    config.errorlog = logging.getLogger("hypercorn")
    config.include_server_header = False
    await hypercorn.trio.serve(guarded, config, mode="asgi")  # type: ignore[arg-type]
