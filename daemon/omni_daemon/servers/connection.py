"""One client on the Unix socket."""

import os
from contextlib import suppress
from typing import Any

import msgspec
import trio
from msgspec import UNSET

from omni_daemon.children import owner_above
from omni_daemon.faults import problem_of
from omni_daemon.lines import Lines
from omni_daemon.operations.caller import Caller
from omni_daemon.running.service import Service
from omni_daemon.servers.dispatch import dispatch, request_type
from omni_daemon.servers.outbox import Outbox
from omni_protocol import framing, linux, version
from omni_protocol.errors import OmniError, Problem
from omni_protocol.framing import Frame
from omni_protocol.requests import Request
from omni_protocol.requests.daemon import GetStatus, Hello, Stop

_decode_frame = msgspec.json.Decoder(Frame).decode
_EVENT_START, _EVENT_END = framing.notification_line("event", None).split(b"null")
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


async def serve_connection(service: Service, stream: trio.SocketStream) -> None:
    async with stream:
        pid, uid = linux.peer_of(stream.socket.fileno()) or (0, os.getuid())
        if uid == os.getuid():
            await _Connection(service, stream, owner_above(pid)).run()
        else:
            problem = Problem("forbidden", "This daemon belongs to another user.")
            with suppress(trio.BrokenResourceError):
                await stream.send_all(framing.error_line(None, problem))


class _Connection:
    def __init__(self, service: Service, stream: trio.SocketStream, owner: object | None) -> None:
        self._service = service
        self._stream = stream
        self._caller = Caller("socket", listener=self, owner=owner)
        self._outbox = Outbox()
        self._protocol: int | None = None
        self._held: list[bytes] | None = None
        """Events that wait for the answer in progress, so that a subscription's answer leads."""

    def deliver(self, cursor: str | None, published: bytes) -> None:
        if self._held is None:
            self._outbox.put(_EVENT_START, published, _EVENT_END)
        else:
            self._held += (_EVENT_START, published, _EVENT_END)

    async def run(self) -> None:
        async with trio.open_nursery() as writing:
            writing.start_soon(self._write)
            async with trio.open_nursery() as slow_requests:
                with self._caller.on_leaving:
                    try:
                        async for line in Lines(self._stream):
                            await self._handle(line, slow_requests)
                    except OmniError as error:
                        self._outbox.put(framing.error_line(None, error.problem))
                    except (trio.BrokenResourceError, trio.ClosedResourceError):
                        pass
                    finally:
                        self._service.hub.unsubscribe(self)
            self._outbox.close()

    async def _write(self) -> None:
        with self._outbox.overflow, suppress(trio.BrokenResourceError):
            while data := await self._outbox.take():
                await self._stream.send_all(data)
        self._outbox.close()
        await self._stream.aclose()

    async def _handle(self, line: bytes, slow_requests: trio.Nursery) -> None:
        frame, code = Frame("2.0", id=None), framing.PARSE_ERROR
        try:
            frame = _decode_frame(line)
            code = framing.UNKNOWN_METHOD
            shape = request_type(frame.method or "")
            code = framing.INVALID_PARAMS
            request = msgspec.json.decode(frame.params, type=shape)
            code = framing.INVALID_REQUEST
            self._check_handshake(request)
        except OmniError as error:
            self._reply(frame, error.problem, code)
        except _UNREADABLE as error:
            if code == framing.PARSE_ERROR and isinstance(error, msgspec.ValidationError):
                code = framing.INVALID_REQUEST
            self._reply(frame, Problem("usage", f"The request is not valid: {error}"), code)
        else:
            if request.slow:
                slow_requests.start_soon(self._answer, frame, request)
                return
            self._held = []
            await self._answer(frame, request)
            if self._held:
                self._outbox.put(*self._held)
            self._held = None

    def _check_handshake(self, request: Request[Any]) -> None:
        if isinstance(request, Hello):
            self._protocol = request.protocol
        elif self._protocol is None:
            raise OmniError("usage", "The first request must be hello.")
        # A client of any version must be able to replace this daemon.
        elif self._protocol != version.PROTOCOL and not isinstance(request, Stop | GetStatus):
            message = f"The daemon speaks protocol {version.PROTOCOL}, not {self._protocol}."
            raise OmniError("version", message, "Upgrade the older one, then `omni daemon stop`.")

    async def _answer(self, frame: Frame, request: Request[Any]) -> None:
        try:
            result = await dispatch(self._service, self._caller, request)
            if frame.id is not UNSET:
                self._outbox.put(framing.result_line(frame.id, result))
        except Exception as error:
            self._reply(frame, problem_of(error), framing.FAILED)

    def _reply(self, frame: Frame, problem: Problem, code: int) -> None:
        if frame.id is not UNSET:
            self._outbox.put(framing.error_line(frame.id, problem, code))
