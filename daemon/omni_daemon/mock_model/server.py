"""The server: it records each request, and answers it by the script."""

import json
import re
import select
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Self

from omni_daemon.mock_model import rules
from omni_daemon.mock_model.apis import APIS
from omni_daemon.mock_model.chat_server import ChatServer
from omni_daemon.mock_model.model_list import describe
from omni_daemon.mock_model.request import ApiName, Json, Refusal, Request
from omni_daemon.mock_model.script import Pause, Reply, reply_to
from omni_daemon.mock_model.tokens import request_tokens

_POLL_SECONDS = 0.02
_OLLAMA_WINDOW = 4096


class ModelServer:
    """Serves every API on one loopback port, from threads, for the length of a `with` block."""

    def __init__(self) -> None:
        self.everything: list[Request] = []
        """All requests, side requests and compactions included."""
        self.requests: list[Request] = []
        """Those that carry on a conversation, refused or not."""
        self.window: int | None = None
        """The most tokens that a request may hold. None leaves each API its usual limit."""
        self.max_bytes: int | None = None
        """The largest body that is taken. The real limit depends on the route to the model."""
        self.chat_server = ChatServer()
        self.headers: dict[str, str] = {}
        """These are sent with every answer of the model."""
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

    def _window(self, api: ApiName) -> int | None:
        is_ollama = api == "chat" and self.chat_server.software == "ollama"
        return self.window or (_OLLAMA_WINDOW if is_ollama else None)

    def _describe(self, path: str) -> Json | None:
        used = (each.model for each in reversed(self.everything) if each.api == "chat")
        return describe(self.chat_server, path, self._window("chat"), next(used, None))

    def _reply(self, request: Request, pause: Pause) -> Reply:
        if self.max_bytes and len(request.raw) > self.max_bytes:
            raise Refusal(413, "Request exceeds the maximum size")
        with _well_formed():
            rules.check(request)
        return reply_to(request, APIS[request.api], pause)

    def _answer(self, request: Request, connection: socket.socket) -> Json | Iterator[str]:
        api = APIS[request.api]
        request.window, request.chat_server = self._window(request.api), self.chat_server
        request.answer_headers = dict(self.headers)
        with self._changed:
            try:
                with _well_formed():
                    request.body = json.loads(request.raw)
                    api.read(request)
                    request.tokens = request_tokens(request)
                reply = self._reply(request, _pause(connection, self._released))
            except Refusal as refusal:
                request.status, request.refusal = refusal.status, refusal.message
                return api.refuse(request, refusal)
            finally:
                self.everything.append(request)
                if request.purpose == "conversation":
                    self.requests.append(request)
                self._changed.notify_all()
        return api.answer(request, reply)


@contextmanager
def _well_formed() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Refusal(400, f"The request is malformed: {error!r}") from None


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
        if body := self.server.model._describe(self.path):
            self._send(200, "application/json", iter([json.dumps(body)]), {})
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
            self.do_GET()  # Ollama describes a model in answer to a POST.
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(api=name, path=path, headers=headers, raw=raw, body={}, arrived=arrived)
        answer = self.server.model._answer(request, self.connection)
        if isinstance(answer, dict):
            body = iter([json.dumps(answer)])
            self._send(request.status, "application/json", body, request.answer_headers)
        else:
            self._send(200, "text/event-stream", answer, request.answer_headers)

    def _send(
        self, status: int, content_type: str, chunks: Iterator[str], headers: dict[str, str]
    ) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.send_header("content-type", content_type)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for chunk in map(str.encode, chunks):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")
