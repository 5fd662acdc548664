"""The one loop in which commands wait for the daemon, the keyboard, a signal or a timeout."""

import os
import signal
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from omni_client.sdk.connection import Connection
from omni_protocol import events
from omni_protocol.views import InboxItem

if TYPE_CHECKING:
    from omni_client.interact.answering import Asker


class Deadline:
    def __init__(self, timeout: float | None) -> None:
        self.descriptors: list[int] = []
        """These become readable if the deadline is brought forward."""
        self._moment = None if timeout is None else time.monotonic() + timeout

    @property
    def seconds_left(self) -> float | None:
        return None if self._moment is None else max(0, self._moment - time.monotonic())

    @property
    def is_due(self) -> bool:
        return self.seconds_left == 0


class StopRequests(Deadline):
    """A deadline that Ctrl-C and SIGTERM make due at once. A second Ctrl-C exits."""

    def __init__(self, timeout: float | None) -> None:
        super().__init__(timeout)
        self.is_signalled = False
        readable, wakeup = os.pipe()
        self.descriptors.append(readable)
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)

    def _on_signal(self, number: int, frame: object) -> None:
        if self.is_signalled:
            raise KeyboardInterrupt
        self.is_signalled = True

    @property
    def is_due(self) -> bool:
        return self.is_signalled or super().is_due


def listen(
    daemon: Connection, asker: "Asker", deadline: Deadline
) -> Iterator[events.Event | InboxItem | Deadline]:
    """Yields the daemon's events for ever, and passes what the user types to `asker`.

    It also yields an inbox item that cannot be answered because the input has ended, and
    `deadline` once when that is due. After the deadline it no longer reads the keyboard.
    """
    was_due = False
    while True:
        if not was_due and deadline.is_due:
            was_due = True
            yield deadline
        if was_due:
            event = daemon.next_event()
        else:
            others = [*deadline.descriptors, *asker.descriptors]
            event = daemon.next_event(deadline.seconds_left, others)
        if isinstance(event, events.InboxResolved):
            asker.resolved(event)
        if happened := event or asker.read():
            yield happened
