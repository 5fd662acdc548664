"""JSON-RPC with a child process, as Codex and ACP agents speak it."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

import trio

from omni_daemon.engines.base import Launch
from omni_daemon.engines.common.errors import understanding
from omni_daemon.system.processes import Child, open_child
from omni_protocol.decoding import decode_json
from omni_protocol.framing import (
    UNKNOWN_METHOD,
    ForeignFault,
    ForeignFrame,
    PendingCalls,
    foreign_error_line,
    notification_line,
    request_line,
    result_line,
)

_UNKNOWN_METHOD = ForeignFault(UNKNOWN_METHOD, "Method not found")


class PeerError(Exception):
    def __init__(self, fault: ForeignFault) -> None:
        super().__init__(fault.message)
        self.fault = fault


class Peer:
    def __init__(self, child: Child) -> None:
        self._child = child
        self._waiting = PendingCalls[trio.MemorySendChannel[ForeignFrame]]()

    async def call(self, method: str, params: object) -> Any:
        """Raises `PeerError` for an error response."""
        waiter, response_channel = trio.open_memory_channel[ForeignFrame](1)
        own_id = self._waiting.add(waiter)
        try:
            await self._child.write_line(request_line(own_id, method, params))
            response = await response_channel.receive()
        finally:
            self._waiting.pop(own_id)
        if response.error:
            raise PeerError(response.error)
        return response.result

    async def notify(self, method: str, params: object) -> None:
        await self._child.write_line(notification_line(method, params))

    async def respond(self, request_id: int | str, result: object) -> None:
        await self._child.write_line(result_line(request_id, result))

    async def decline(
        self, request_id: int | str, error: ForeignFault | str = _UNKNOWN_METHOD
    ) -> None:
        await self._child.write_line(foreign_error_line(request_id, error))

    async def serve(self, handle: Callable[[ForeignFrame], Awaitable[None]]) -> None:
        """Hands requests and notifications to `handle` in order, so it must not `call`."""
        async for line in self._child.lines:
            try:
                incoming = decode_json(line, ForeignFrame)
            except ValueError:
                continue  # Wrapper scripts and plugins print to stdout.
            if incoming.method is not None:
                with understanding(self._child.name, incoming.method):
                    await handle(incoming)
            elif waiting := self._waiting.pop(incoming.id):
                waiting.send_nowait(incoming)
        raise await self._child.exit_error()


@asynccontextmanager
async def open_peer(
    command: Sequence[str], launch: Launch
) -> AsyncIterator[tuple[Peer, trio.Nursery]]:
    """The caller starts `peer.serve` in the nursery, which is cancelled on leaving."""
    async with open_child(command, launch.cwd, launch.env) as child, trio.open_nursery() as nursery:
        yield Peer(child), nursery
        nursery.cancel_scope.cancel()
