"""Follows a message that was sent, from the queue to the end of its turn."""

from contextlib import suppress
from typing import Any, Literal, Protocol

from omni_protocol import events
from omni_protocol.errors import OmniError
from omni_protocol.outcomes import combined
from omni_protocol.requests import Request
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.queue import ChangeQueue
from omni_protocol.requests.send import Accepted
from omni_protocol.views import Outcome, Queued

State = Literal["queued", "held", "started", "waiting", "ended", "removed"]


class Daemon(Protocol):
    def call(self, request: Request[Any], /) -> object: ...


class Tracker:
    """The state of one message. Give it every event from before the message was sent.

    A message is `queued` until its turn starts, unless it is `held` there or `removed` from the
    queue. Its turn is `waiting` while a permission request or a question is open. Several
    trackers may follow the same turn, and all of them end with it.

    In a replay it goes on to the next prompt, and its outcome covers all the turns.
    """

    def __init__(self, daemon: Daemon, accepted: Accepted) -> None:
        self.state: State = "started" if accepted.has_started else "queued"
        self.outcome: Outcome | None = None
        """How the turn ended, once it has."""
        self.is_stopping = False
        self._daemon = daemon
        self._session, self._message = accepted.session.id, accepted.message
        self._turn = accepted.session.turn
        self._earlier: Outcome | None = None
        self._was_in_queue = False
        self._open_requests: set[str] = set()

    @property
    def is_running(self) -> bool:
        return self.state in ("started", "waiting")

    def hear(self, event: events.Event) -> None:
        if event.session != self._session or self.state in ("ended", "removed"):
            return
        match event:
            case events.TurnStarted(prompt=self._message):
                self._turn = event.turn
                self._start()
            case events.TurnStarted() if not self.is_running:
                self._turn = event.turn
            case events.MessageAdded() if event.message.id == self._message and not self.is_running:
                self._start()  # It is a steer, and has joined the turn that was running.
            case events.QueueChanged(queue=queue) if not self.is_running:
                self._find_in(queue)
            case events.InboxAdded(item=item) if self.is_running and item.is_of_a_turn:
                self._open_requests.add(item.id)
                self.state = "waiting"
            case events.InboxResolved() if self.is_running:
                self._open_requests.discard(event.id)
                self.state = "waiting" if self._open_requests else "started"
            case events.TurnEnded(next=str(following)) if self.is_running:
                self._earlier = combined(self._earlier, event.outcome)
                self.state, self._message, self._was_in_queue = "queued", following, True
                self._open_requests.clear()
            case events.TurnEnded(outcome=outcome) if self.is_running:
                # A session runs one turn at a time, so this is ours, whichever prompt it names.
                self.state, self.outcome = "ended", combined(self._earlier, outcome)
            case events.SessionRemoved():
                self.state = "removed"

    def stop(self) -> None:
        """Holds the message if it is queued, or interrupts its own turn, and never another."""
        self.is_stopping = True
        if self.is_running:
            self._interrupt()
        elif self.state == "queued" and _hold(self._daemon, self._session, self._message):
            self.state = "held"
        # Otherwise the turn may just have started, and `hear` interrupts it when it learns its id.

    def _start(self) -> None:
        self.state = "started"
        if self.is_stopping:
            self._interrupt()

    def _find_in(self, queue: list[Queued]) -> None:
        if queued := next((each for each in queue if each.id == self._message), None):
            self._was_in_queue = True
            self.state = "held" if queued.held else "queued"
        elif self._was_in_queue:  # An event from before the message was sent lacks it too.
            self.state = "removed"

    def _interrupt(self) -> None:
        # An older daemon gives no turn id, and stops whichever turn is running.
        self._daemon.call(Interrupt(session=self._session, turn=self._turn))


def stop_without_events(daemon: Daemon, accepted: Accepted) -> None:
    """Does what `Tracker.stop` does, as well as a client that has not subscribed can."""
    session = accepted.session
    if not accepted.queued:
        daemon.call(Interrupt(session=session.id, turn=session.turn))
    elif not _hold(daemon, session.id, accepted.message):
        daemon.call(Interrupt(session=session.id))


def _hold(daemon: Daemon, session_id: str, message_id: str) -> bool:
    """Keeps a queued message from being sent. Returns False if it has left the queue."""
    with suppress(OmniError):
        daemon.call(ChangeQueue(session=session_id, hold=(message_id,)))
        return True
    return False
