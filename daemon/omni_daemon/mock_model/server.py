"""The server: it records each request, and answers it by the script."""

import json
import re
import select
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Self

from omni_daemon.mock_model.apis import APIS
from omni_daemon.mock_model.request import Json, Refusal, Request, check_pairs
from omni_daemon.mock_model.script import Pause, Reply, reply_to

_POLL_SECONDS = 0.02


class ModelServer:
    """Serves every API on one loopback port, from threads, for the length of a `with` block."""

    def __init__(self) -> None:
        self.everything: list[Request] = []
        """All requests, side requests and compactions included."""
        self.requests: list[Request] = []
        """Those that carry on a conversation, refused or not."""
        self._changed = threading.Condition()
        self._released = threading.Event()
        self._listener = _Listener(self)
        self.url = f"http://127.0.0.1:{self._listener.server_address[1]}"
        """OpenAI's clients want "/v1" after it."""

    def __enter__(self) -> Self:
        threading.Thread(target=self._listener.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.stop()

    @property
    def last(self) -> Request:
        return self.requests[-1]

    def _reply(self, request: Request, pause: Pause) -> Reply:
        _check(request)
        return reply_to(request, APIS[request.api], pause)

    def _answer(self, request: Request, connection: socket.socket) -> Json | Iterator[str]:
        api = APIS[request.api]
        with self._changed:
            try:
                _read(request)
                reply = self._reply(request, _pause(connection, self._released))
            except Refusal as refusal:
                request.status = refusal.status
                return api.refuse(refusal)
            finally:
                self.everything.append(request)
                if request.purpose == "conversation":
                    self.requests.append(request)
                self._changed.notify_all()
        return api.answer(request, reply)


def _read(request: Request) -> None:
    try:
        request.body = json.loads(request.raw)
        APIS[request.api].read(request)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Refusal(400, f"The request is malformed: {error!r}") from None


def _check(request: Request) -> None:
    # Local chat servers ask for no key.
    if not request.key and request.api != "chat":
        raise Refusal(401, "No API key was given.")
    if "no-such" in request.model:
        raise Refusal(404, f"The model {request.model} is not found.")
    APIS[request.api].check(request)
    check_pairs(request.items)


def _pause(connection: socket.socket, released: threading.Event) -> Pause:
    def pause(seconds: float | None) -> None:
        # A client that awaits a reply sends nothing, so any news means that it has hung up.
        poller = select.poll()
        poller.register(connection, select.POLLIN)
        while not poller.poll((seconds or _POLL_SECONDS) * 1000):
            if seconds or released.is_set():
                return
        raise ConnectionAbortedError

    return pause


class _Listener(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, model: ModelServer) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model
        self.connections: set[socket.socket] = set()

    def stop(self) -> None:
        # Shutting the sockets down wakes the threads that wait on them.
        for each in (self.socket, *self.connections):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: _Listener
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: object) -> None:
        pass

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(ConnectionError):
            super().handle()
        self.server.connections.remove(self.connection)

    def do_GET(self) -> None:
        if self.path == "/v1/models":
            self._send(200, "application/json", iter(['{"data": [{"id": "rehearsal"}]}']))
        else:
            self.send_error(404)

    def do_HEAD(self) -> None:
        self.send_error(404)

    def do_POST(self) -> None:
        raw = self.rfile.read(length := int(self.headers.get("content-length", 0)))
        if len(raw) < length:
            raise ConnectionAbortedError  # The client was killed, and no provider would answer.
        arrived = time.monotonic()
        path = self.path.partition("?")[0]
        name = next((name for name, api in APIS.items() if re.fullmatch(api.ROUTE, path)), None)
        if name is None:
            self.send_error(404)
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(api=name, path=path, headers=headers, raw=raw, body={}, arrived=arrived)
        answer = self.server.model._answer(request, self.connection)
        if isinstance(answer, dict):
            self._send(request.status, "application/json", iter([json.dumps(answer)]))
        else:
            self._send(200, "text/event-stream", answer)

    def _send(self, status: int, content_type: str, chunks: Iterator[str]) -> None:
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for chunk in map(str.encode, chunks):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")
