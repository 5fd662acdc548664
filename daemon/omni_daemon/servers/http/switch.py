"""Starting and stopping the HTTP server as config.toml says. Its libraries load only if it runs."""

import importlib
import logging
import os
import secrets
import socket
import sys

import trio

from omni_daemon.runtime.daemon import Daemon, HttpStatus
from omni_daemon.system.errors import problem_of
from omni_protocol.errors import OmniError

_ADDRESS = "127.0.0.1"
# hypercorn cannot give up a write, so a client that reads nothing would hold up a shutdown.
_STALLED_MILLISECONDS = 3000

log = logging.getLogger("omni")


class HttpSwitch:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._port: int | None = None
        self._serving = trio.CancelScope()
        self._switching = trio.Lock()

    async def follow_config(self) -> None:
        """Starts, moves or stops the server. A failure is retried at the next call."""
        daemon = self._daemon
        wanted = daemon.config.last_good().control.http_port
        if wanted is None and self._port is None:
            daemon.http = HttpStatus()
        if wanted == self._port:
            return
        async with self._switching:
            if wanted != self._port:
                self._stop()
                try:
                    if wanted is not None:
                        await self._start(wanted)
                except Exception as error:
                    self._fail(error)

    async def _start(self, port: int) -> None:
        daemon = self._daemon
        token_file = str(daemon.folder / "http-token")
        token = _token(token_file)
        await trio.to_thread.run_sync(importlib.import_module, "omni_daemon.servers.http.app")
        listening = _listen(port)
        url = f"http://{_ADDRESS}:{listening.getsockname()[1]}"
        daemon.http = HttpStatus(url=url, token_file=token_file)
        self._port, self._serving = port, trio.CancelScope()
        daemon.nursery.start_soon(self._serve, self._serving, listening, token)
        log.info("serving %s", url)

    async def _serve(self, scope: trio.CancelScope, listening: socket.socket, token: str) -> None:
        from omni_daemon.servers.http.app import serve

        try:
            with scope:
                await serve(self._daemon, listening, token)
        except Exception as error:
            self._stop()
            self._fail(error)

    def _stop(self) -> None:
        self._serving.cancel()
        self._port, self._daemon.http = None, HttpStatus(problem=self._daemon.http.problem)

    def _fail(self, error: Exception) -> None:
        problem = problem_of(error)
        if problem != self._daemon.http.problem:
            log.error("%s", problem.message)
        self._daemon.http = HttpStatus(problem=problem)


def _listen(port: int) -> socket.socket:
    try:
        listening = socket.create_server((_ADDRESS, port))
    except OSError as error:
        message = f"The HTTP server cannot have port {port}: {os.strerror(error.errno or 0)}."
        hint = "Free it, or change `http_port` in config.toml; 0 takes any free port."
        raise OmniError("config", message, hint) from None
    if sys.platform == "linux":
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _STALLED_MILLISECONDS)
    return listening


def _token(path: str) -> str:
    """Returns the stored bearer token. It is replaced if other users could have read it."""
    with open(path, "a+", encoding="utf-8-sig", errors="replace") as file:
        file.seek(0)
        token = file.read().strip()
        if token and not os.fstat(file.fileno()).st_mode & 0o077:
            return token
    os.unlink(path)
    with open(path, "x") as file:
        file.write(token := secrets.token_urlsafe(32))
    return token
