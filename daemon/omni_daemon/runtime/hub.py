"""Events on their way to subscribers. Each is encoded once, however many listen."""

import os
from collections import deque
from collections.abc import Iterable
from typing import Protocol

import msgspec

from omni_protocol import limits
from omni_protocol.events import Event, Published, SessionRemoved

# How far back a subscription can resume. Beyond it, the client gets a fresh snapshot.
_REPLAY_BYTES = 2 * limits.MIB


class Listener(Protocol):
    def deliver(self, cursor: str | None, published: bytes) -> None:
        """Takes an encoded `Published`. It must not block, so a slow listener disconnects."""


class Hub:
    def __init__(self) -> None:
        self._listeners: dict[str | None, set[Listener]] = {}
        self._recent: deque[tuple[str, bytes]] = deque()
        self._recent_bytes = 0
        self._count = 0
        self._epoch = os.urandom(4).hex()

    @property
    def cursor(self) -> str:
        return f"{self._epoch}-{self._count}"

    def publish(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, SessionRemoved):
                self.forget()
            self._count += 1
            cursor = self.cursor
            published = msgspec.json.encode(Published(cursor, event))
            self._recent.append((event.session, published))
            self._recent_bytes += len(published)
            while self._recent_bytes > _REPLAY_BYTES:
                self._recent_bytes -= len(self._recent.popleft()[1])
            for listener in {
                *self._listeners.get(event.session, ()),
                *self._listeners.get(None, ()),
            }:
                listener.deliver(cursor, published)

    def subscribe(self, listener: Listener, session_id: str | None) -> None:
        """A `session_id` of None subscribes to every session."""
        self._listeners.setdefault(session_id, set()).add(listener)

    def unsubscribe(self, listener: Listener, session_id: str | None = None) -> None:
        """A `session_id` of None ends all of the listener's subscriptions."""
        for key in [session_id] if session_id else list(self._listeners):
            listeners = self._listeners.get(key, set())
            listeners.discard(listener)
            if not listeners:
                self._listeners.pop(key, None)

    def replay(self, listener: Listener, session_id: str | None, cursor: str) -> bool:
        """Delivers what came after `cursor`, if all of it is still known."""
        epoch, _, digits = cursor.partition("-")
        if epoch != self._epoch or not digits.isdecimal() or len(digits) > 18:
            return False
        forgotten, seen = self._count - len(self._recent), int(digits)
        if not forgotten <= seen <= self._count:
            return False
        for number, (owner, published) in enumerate(self._recent, forgotten + 1):
            if number > seen and session_id in (None, owner):
                listener.deliver(f"{epoch}-{number}", published)
        return True

    def forget(self) -> None:
        """Drops the replay buffer, which may hold text that has just been erased."""
        self._recent.clear()
        self._recent_bytes = 0


def position(cursor: str) -> int:
    """Orders the cursors that one hub gave out."""
    return int(cursor.partition("-")[2])


def publish_to(listener: Listener, event: Event) -> None:
    """Delivers an event to one listener only."""
    listener.deliver(None, msgspec.json.encode(Published(None, event)))
