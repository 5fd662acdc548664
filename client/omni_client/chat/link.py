"""The chat's connections to the daemon, on the event loop. They reconnect by themselves."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from typing import TypeVar

from omni_client.sdk.connection import Connection, connect
from omni_client.sdk.reconnect import Reconnector
from omni_protocol.errors import OmniError
from omni_protocol.events import Event
from omni_protocol.requests import Request
from omni_protocol.requests.watch import Snapshot, Subscribe, Unsubscribe

T = TypeVar("T")

CLIENT = "chat"
# Keys and frames get their turn between batches.
_BATCH = 500


class Link:
    """One connection. Its calls and events keep their order.

    A daemon that was stopped stays stopped until the user does something that needs it.
    """

    def __init__(
        self,
        hear: Callable[[Event], None],
        on_change: Callable[[], None],
        daemon: Connection | None = None,
    ) -> None:
        """`on_change` is called when the connection is lost, and when it is made."""
        self._hear, self._on_change = hear, on_change
        self._loop = asyncio.get_running_loop()
        self._daemon: Connection | None = None
        self._reconnector = Reconnector(CLIENT)
        self._redial = self._loop.call_soon(self._try_again)
        if daemon:
            self._adopt(daemon)

    @property
    def is_up(self) -> bool:
        return self._daemon is not None

    def ensure(self) -> Connection:
        if self._daemon is None:
            self._adopt(connect(CLIENT))
            self._on_change()
        if self._daemon is None:
            raise OmniError("daemon", "The connection to the daemon was lost.", "Try again.")
        return self._daemon

    def call(self, request: Request[T], meanwhile: Callable[[Event], None] | None = None) -> T:
        """Blocks the event loop, so use `call_apart` for a slow request."""
        daemon = self.ensure()
        self._loop.call_soon(self._read)  # Events may come in with the answer.
        return daemon.call(request, meanwhile)

    def follow(
        self, session_id: str, last: int, skip: Callable[[Event], None] = lambda event: None
    ) -> Snapshot:
        """Every event heard from now on is newer than the snapshot. Older ones go to `skip`."""
        self.call(Unsubscribe())
        while event := self.ensure().next_event(0):
            skip(event)
        snapshot = self.call(Subscribe(session=session_id, last=last), skip).snapshot
        assert snapshot
        return snapshot

    def close(self) -> None:
        self._redial.cancel()
        if self._daemon:
            self._loop.remove_reader(self._daemon.socket)
            self._daemon.close()
            self._daemon = None

    def _adopt(self, daemon: Connection) -> None:
        self._redial.cancel()
        self._reconnector.reset()
        self._daemon = daemon
        self._loop.add_reader(daemon.socket, self._read)

    def _read(self) -> None:
        for _ in range(_BATCH):
            try:
                event = self._daemon.next_event(0) if self._daemon else None
            except OmniError:
                self.close()
                self._redial = self._loop.call_soon(self._try_again)
                self._on_change()
                return
            if event is None:
                return
            self._hear(event)
        self._loop.call_soon(self._read)

    def _try_again(self) -> None:
        self._redial = self._loop.call_later(self._reconnector.pause, self._try_again)
        if daemon := self._reconnector.attempt():
            self._adopt(daemon)
            self._on_change()


async def call_apart(request: Request[T], hear: Callable[[Event], None] | None = None) -> T:
    """Makes a slow request on a connection of its own. Cancelling it disconnects."""
    loop, daemon = asyncio.get_running_loop(), connect(CLIENT)

    def pass_on(event: Event) -> None:
        if hear:
            loop.call_soon_threadsafe(hear, event)

    def call() -> T:
        with closing(daemon):
            return daemon.call(request, pass_on)

    try:
        return await asyncio.to_thread(call)
    finally:
        with suppress(OSError):
            daemon.socket.shutdown(socket.SHUT_RDWR)
