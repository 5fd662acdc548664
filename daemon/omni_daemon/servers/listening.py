"""Making sure that a store has only one daemon, and listening on its socket."""

import fcntl
import os
import signal
import socket
from contextlib import suppress

import trio

from omni_daemon.runtime.daemon import Daemon
from omni_daemon.servers.connection import serve_connection
from omni_daemon.servers.http.switch import HttpSwitch
from omni_daemon.system.errors import contained
from omni_protocol import framing, paths
from omni_protocol.errors import Problem

LISTEN_AGAIN = signal.SIGUSR1
"""A client sends this signal if it finds the lock held and the socket deleted."""


def become_the_daemon() -> bool:
    """Takes the lock for the life of this process. Returns False if another daemon has it."""
    signal.signal(LISTEN_AGAIN, signal.SIG_IGN)
    lock = os.open(paths.lock_file(), os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    # The pid is overwritten in place, so that this works on a full disk.
    os.ftruncate(lock, os.write(lock, b"%d\n" % os.getpid()))
    return True


class Listening:
    """The daemon's socket. It replaces whatever is at that path, so take the lock first."""

    def __init__(self, daemon: Daemon, http: HttpSwitch) -> None:
        self._daemon, self._http = daemon, http
        self._has_bound = False
        # The socket is bound by a relative name. A socket's path is limited to 107 bytes, and a
        # folder that was deleted and made again belongs to another daemon.
        folder, self._name = os.path.split(paths.socket_file())
        os.chdir(folder)

    def serve(self, listening: socket.socket) -> None:
        listener = trio.SocketListener(trio.socket.from_stdlib_socket(listening))
        self._daemon.nursery.start_soon(trio.serve_listeners, self._serve_client, [listener])

    def bind_if_unreachable(self) -> None:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            try:
                probe.connect(self._name)
            except BlockingIOError:
                pass
            except OSError:
                self._bind()

    def unbind(self) -> None:
        """Removes the socket, unless systemd made it and needs it to start the next daemon."""
        if self._has_bound:
            self._unlink()

    def _bind(self) -> None:
        self._unlink()
        listening = socket.socket(socket.AF_UNIX)
        listening.bind(self._name)
        os.chmod(self._name, 0o600)
        listening.listen(socket.SOMAXCONN)
        self._has_bound = True
        self.serve(listening)

    def _unlink(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._name)

    async def _serve_client(self, stream: trio.SocketStream) -> None:
        with contained("A connection"):
            await self._http.follow_config()
            await serve_connection(self._daemon, stream)


def turn_away(listening: socket.socket, problem: Problem) -> None:
    """Sends the problem to the clients that are waiting on systemd's socket."""
    listening.setblocking(False)
    with suppress(BlockingIOError):
        while True:
            with listening.accept()[0] as client, suppress(ConnectionError):
                client.sendall(framing.error_line(None, problem))
