"""The events that wait to be reported, in order.

A task of their own reports them, since the receiver may be waiting for a live control's answer.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable

import trio

from omni_daemon.engines.base import Emit
from omni_daemon.engines.events import (
    AgentChanged,
    AgentSaid,
    Ended,
    Event,
    Jobs,
    Limits,
    OwnMode,
    Planning,
    Todos,
)

_OF_NO_TURN = Jobs | Planning | OwnMode | Todos | AgentChanged | AgentSaid | Limits


class Outbox:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._events: deque[Event] = deque()
        self._reporting = trio.StrictFIFOLock()
        self._nudge, self._nudges = trio.open_memory_channel[None](math.inf)

    @property
    def is_empty(self) -> bool:
        return not self._events

    def add(self, events: Iterable[Event]) -> None:
        self._events += events
        if self._events:
            self._nudge.send_nowait(None)

    @property
    def has_ending(self) -> bool:
        return any(isinstance(event, Ended) for event in self._events)

    def drop_turns(self) -> None:
        self._events = deque(event for event in self._events if isinstance(event, _OF_NO_TURN))

    def interrupted(self) -> None:
        """A turn that had just ended by itself left nothing running."""
        for event in self._events:
            if isinstance(event, Ended) and not event.problem:
                event.sound = True

    async def run(self, when_empty: Callable[[], None]) -> None:
        async for _ in self._nudges:
            await self.flush()
            when_empty()

    async def flush(self) -> None:
        async with self._reporting:
            while self._events:
                await self._emit(self._events.popleft())
