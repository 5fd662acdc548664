"""Giving a running turn's engine the steers in the queue, and taking them back."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

import trio
from msgspec.structs import replace

from omni_daemon.runtime.pool.process import EngineProcess
from omni_daemon.runtime.resources import Resources
from omni_daemon.store import steers
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message


class Steering:
    def __init__(self, resources: Resources, session_id: str) -> None:
        self._resources, self._session_id = resources, session_id
        self._process: EngineProcess | None = None
        self._offered: dict[str, Message] = {}
        """The steers that the engine has, and has not yet given to the model."""
        self._was_declined = False
        self._changing = trio.StrictFIFOLock()

    def attach(self, process: EngineProcess | None) -> None:
        """Names the engine while it is in the turn. One that has left it has no steer."""
        self._process, self._offered, self._was_declined = process, {}, False

    @property
    def needs_a_pause(self) -> bool:
        """Whether a steer waits that the engine can only be given as a prompt."""
        return self._was_declined and not self._offered and bool(self._pending())

    async def offer(self) -> None:
        """Offers each new steer. None may overtake one that was declined."""
        async with self._changing:
            self._was_declined = False
            for message in self._pending():
                if not (process := self._process):
                    return
                # The model may get it before the engine has answered.
                self._offered[message.id] = steer = replace(message, steer=True)
                if not await process.steer(steer):
                    self._offered.pop(message.id, None)
                    self._was_declined = True
                    return

    def offered(self, message_id: str) -> Message | None:
        return self._offered.get(message_id)

    def forget(self, message_id: str) -> None:
        """It must follow the transaction that took the steer from the queue."""
        self._offered.pop(message_id, None)

    @asynccontextmanager
    async def holding_back(self, message_ids: Collection[str]) -> AsyncIterator[None]:
        async with self._changing:
            for message_id in message_ids:
                if (process := self._process) and message_id in self._offered:
                    if not await process.take_back(message_id) and self._process is process:
                        message = "The engine has taken that message, so nothing was changed."
                        raise OmniError("conflict", message, "`omni interrupt` stops the turn.")
                    self.forget(message_id)
            yield

    def _pending(self) -> list[Message]:
        waiting = steers.pending(self._resources.database.reader, self._session_id)
        return [each.message for each in waiting if each.message.id not in self._offered]
