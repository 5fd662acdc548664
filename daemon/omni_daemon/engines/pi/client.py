"""The connection to pi's RPC mode: commands with their responses, and events between them."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import msgspec
import trio

from omni_daemon.engines.common.errors import understanding
from omni_daemon.system.processes import Child
from omni_protocol.decoding import decode_json
from omni_protocol.framing import PendingCalls

T = TypeVar("T")
Json = dict[str, Any]


class RefusedError(Exception):
    """pi did not carry out a command, and the message is its reason."""


class Client:
    def __init__(self, child: Child) -> None:
        self._child = child
        self._waiting = PendingCalls[trio.MemorySendChannel[Json]]()

    async def call(self, command: str, **fields: object) -> Any:
        waiter, responses = trio.open_memory_channel[Json](1)
        own_id = self._waiting.add(waiter)
        try:
            await self._child.write({"id": own_id, "type": command, **fields})
            response = await responses.receive()
        finally:
            self._waiting.pop(own_id)
        if not response.get("success"):
            raise RefusedError(str(response.get("error")))
        return response.get("data") or {}

    async def get(self, command: str, as_type: type[T], key: str | None = None) -> T:
        data = await self.call(command)
        with understanding("pi", f"its answer to {command}"):
            return msgspec.convert(data[key] if key else data, as_type)

    async def answer_dialog(self, dialog_id: str, **answer: object) -> None:
        await self._child.write({"type": "extension_ui_response", "id": dialog_id, **answer})

    async def serve(self, handle: Callable[[Json], Awaitable[None]]) -> None:
        """Hands events to `handle` in order, so it must not `call`."""
        async for line in self._child.lines:
            try:
                event = decode_json(line, dict[str, Any])
            except ValueError:
                continue  # Wrapper scripts print to stdout.
            if event.get("type") != "response":
                with understanding("pi", str(event.get("type"))):
                    await handle(event)
            elif waiting := self._waiting.pop(event.get("id")):
                waiting.send_nowait(event)
        raise await self._child.exit_error()
