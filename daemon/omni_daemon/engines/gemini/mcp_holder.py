"""Keeps one MCP server running while Gemini's sessions come and go.

    python -I -S mcp_holder.py DIRECTORY COMMAND...

Its standard input is the socket that mcp_relay.py connects to. The server sees a single client,
which initializes once and never repeats a request's id. The holder ends with the server, or when
Gemini leaves before the server has answered its first request.
"""

import itertools
import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO, Any, NoReturn

Json = dict[str, Any]

_LISTS = ("tools/list", "prompts/list", "resources/list")
_NO_CLIENT = {"code": -32603, "message": "The client is reconnecting."}


class Output:
    """A stream that several threads write whole lines to. Once it is closed, they are dropped."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._lock = stream, threading.Lock()

    def write(self, line: bytes) -> bool:
        with self._lock, suppress(OSError, ValueError):
            self._stream.write(line)
            self._stream.flush()
            return True
        return False

    def send(self, message: Json) -> None:
        self.write(json.dumps(message).encode() + b"\n")

    def close(self) -> None:
        with self._lock, suppress(OSError):
            self._stream.close()


def parsed(line: bytes) -> Json:
    with suppress(ValueError, RecursionError):
        if isinstance(message := json.loads(line), dict):
            return message
    return {}


def subject_of(request: Json) -> str:
    """Tells one page of one list from the others."""
    return json.dumps([request["method"], (request.get("params") or {}).get("cursor")])


class Holder:
    def __init__(self, directory: str, command: list[str]) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, cwd=directory, stdin=pipe, stdout=pipe)
        assert self._process.stdin
        self._server = Output(self._process.stdin)
        self._client: Output | None = None
        self._ids = itertools.count()
        self._pending: dict[int, tuple[Output, Json]] = {}
        """By the id that the server knows, who waits for an answer to which request."""
        self._greeting: Json | None = None
        self._lists: dict[str, Json] = {}
        """A new session gets these at once, since an interrupted call may keep the server busy."""
        self._is_initialized = False

    def end(self) -> NoReturn:
        self._process.terminate()
        os._exit(0)

    def hear_server(self) -> None:
        assert self._process.stdout
        for line in self._process.stdout:
            message = parsed(line)
            if str(message.get("method")).endswith("/list_changed"):
                self._lists.clear()
            if "method" in message or not isinstance(message.get("id"), int):
                is_delivered = self._client and self._client.write(line)
                if not is_delivered and "method" in message and "id" in message:
                    self._server.send({"jsonrpc": "2.0", "id": message["id"], "error": _NO_CLIENT})
            elif waiting := self._pending.pop(message["id"], None):
                client, request = waiting
                if request["method"] == "initialize" and "result" in message:
                    self._greeting = message
                elif request["method"] in _LISTS and "result" in message:
                    self._lists[subject_of(request)] = message
                client.send(message | {"id": request["id"]})
        self.end()

    def serve(self, connection: socket.socket, reading: int, writing: int) -> None:
        with connection, open(reading, "rb") as lines:
            self._client = client = Output(os.fdopen(writing, "wb"))
            unasked = set(self._lists)
            with suppress(OSError):
                for line in lines:
                    self._hear_client(client, line, unasked)
            client.close()
        if not self._greeting:
            self.end()

    def _hear_client(self, client: Output, line: bytes, unasked: set[str]) -> None:
        match message := parsed(line):
            case {"method": method, "id": given_id} if method in _LISTS and (
                (subject := subject_of(message)) in unasked and (known := self._lists.get(subject))
            ):
                unasked.remove(subject)
                client.send(known | {"id": given_id})
            case {"method": "initialize", "id": given_id} if self._greeting:
                client.send(self._greeting | {"id": given_id})
            case {"method": "notifications/initialized"}:
                if not self._is_initialized:
                    self._is_initialized = self._server.write(line)
            case {"method": "notifications/cancelled", "params": {"requestId": given_id} as params}:
                for own_id, (sender, request) in list(self._pending.items()):
                    if sender is client and request["id"] == given_id:
                        self._pending.pop(own_id, None)
                        self._server.send(message | {"params": {**params, "requestId": own_id}})
            case {"method": _, "id": _}:
                own_id = next(self._ids)
                self._pending[own_id] = client, message
                self._server.send(message | {"id": own_id})
            case _:
                self._server.write(line)


def main() -> None:
    holder = Holder(sys.argv[1], sys.argv[2:])
    threading.Thread(target=holder.hear_server).start()
    listener = socket.socket(fileno=0)
    while True:
        connection, _ = listener.accept()
        if not (descriptors := socket.recv_fds(connection, 1, 2)[1]):
            holder.end()
        threading.Thread(target=holder.serve, args=(connection, *descriptors)).start()


if __name__ == "__main__":
    main()
