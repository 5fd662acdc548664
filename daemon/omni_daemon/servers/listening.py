"""Being the only daemon of a store, and owning its socket."""

import fcntl
import os
import signal
import socket
from contextlib import suppress
from functools import partial

import trio

from omni_daemon.running.service import Service
from omni_daemon.servers.connection import serve_connection
from omni_protocol import paths

LISTEN_AGAIN = signal.SIGUSR1


def become_the_daemon() -> bool:
    """Takes the lock for the life of this process. False if another daemon has it."""
    signal.signal(LISTEN_AGAIN, signal.SIG_IGN)
    lock = os.open(os.path.join(paths.data_folder(), "daemon.lock"), os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        if not os.path.exists(paths.socket_file()):
            _ask_holder_to_listen(os.read(lock, 32))
        return False
    os.ftruncate(lock, 0)
    os.write(lock, b"%d\n" % os.getpid())
    return True


def _ask_holder_to_listen(pid: bytes) -> None:
    with suppress(ValueError, ProcessLookupError):
        os.kill(int(pid), LISTEN_AGAIN)


def bind() -> socket.socket:
    """Only the lock's holder may call this, as it replaces whatever is at the socket's path."""
    # By its short name in the current folder, because a socket's path stops at 107 bytes.
    os.chdir(os.path.dirname(paths.socket_file()))
    name = os.path.basename(paths.socket_file())
    unbind()
    listening = socket.socket(socket.AF_UNIX)
    listening.bind(name)
    os.chmod(name, 0o600)
    listening.listen(socket.SOMAXCONN)
    return listening


def unbind() -> None:
    with suppress(FileNotFoundError):
        os.unlink(paths.socket_file())


async def serve(service: Service, listening: socket.socket) -> None:
    listener = trio.SocketListener(trio.socket.from_stdlib_socket(listening))
    await trio.serve_listeners(partial(serve_connection, service), [listener])
