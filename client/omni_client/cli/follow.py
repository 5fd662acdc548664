"""Staying with a turn until it ends: `send`, `rerun`, `retry` and `wait` all do."""

import os
import signal
import time
from contextlib import suppress

from omni_client import terminal
from omni_client.answering import Asker
from omni_client.render.progress import Progress
from omni_client.sdk.connection import Connection
from omni_client.terminal import err, out
from omni_protocol import events
from omni_protocol.errors import OmniError, Problem
from omni_protocol.requests import Request
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.queue import ChangeQueue
from omni_protocol.requests.send import Accepted
from omni_protocol.views import NEEDS_YOU, InboxItem, Outcome, held_notice

_EXIT_STATUS = {"failed": 1, "waiting": 3, "stopped": 130}
# A turn this long has probably lost its user's attention.
_BELL_AFTER_SECONDS = 10
_HELD = "It was not sent, and is held in the queue."


class StopRequests:
    """Ctrl-C, SIGTERM and a timeout, noted for a safe moment. A second Ctrl-C just leaves."""

    def __init__(self, timeout: float | None) -> None:
        self.is_signalled = False
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self.descriptor, wakeup = os.pipe()
        """Becomes readable at a signal."""
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._note)

    def _note(self, number: int, frame: object) -> None:
        if self.is_signalled:
            raise KeyboardInterrupt
        self.is_signalled = True

    @property
    def seconds_left(self) -> float | None:
        return None if self._deadline is None else max(0, self._deadline - time.monotonic())

    @property
    def is_due(self) -> bool:
        return self.is_signalled or self.seconds_left == 0


def left_waiting(item: InboxItem, reply: str = "") -> Outcome:
    answer = " --answer TEXT" if item.questions else ""
    choice = f"`omni approve {item.id}{answer}` or `omni deny {item.id}`"
    hint = f"{choice}, then `omni wait {item.session}`."
    problem = Problem("needs_approval", item.summary, hint, item.id)
    return Outcome(session=item.session or "", status="waiting", reply=reply, problem=problem)


def _hold(daemon: Connection, accepted: Accepted) -> bool:
    """Keeps a queued message from being sent. False if its turn has begun."""
    with suppress(OmniError):
        daemon.call(ChangeQueue(session=accepted.session.id, hold=(accepted.message,)))
        return True
    return False


class _Follower:
    def __init__(
        self, daemon: Connection, accepted: Accepted, stop: StopRequests, quiet: bool
    ) -> None:
        self._daemon, self._stop, self._accepted = daemon, stop, accepted
        self._id, self._message = accepted.session.id, accepted.message
        self.progress = Progress(show_reply=not quiet)
        self._asker = Asker(daemon, self.progress)
        self._has_started = self._has_stopped = False
        self._was_held_at_once = accepted.session.held == accepted.session.queued
        """For want of an environment, as through a forwarded socket."""

    def run(self) -> Outcome:
        while True:
            if self._stop.is_due and not self._has_stopped and (outcome := self._interrupt()):
                return outcome
            if self._has_stopped:
                event = self._daemon.next_event()
            else:
                others = [self._stop.descriptor, *self._asker.descriptors]
                event = self._daemon.next_event(self._stop.seconds_left, others)
            if event is None and (unanswered := self._asker.read()):
                return left_waiting(unanswered)
            if event and event.session == self._id and (outcome := self._hear(event)):
                return outcome

    def _interrupt(self) -> Outcome | None:
        self._has_stopped = True
        if not self._has_started and _hold(self._daemon, self._accepted):
            return self._not_sent(_HELD, stopped=True)
        self._daemon.call(Interrupt(session=self._id))
        return None

    def _hear(self, event: events.Event) -> Outcome | None:
        match event:
            case events.TurnStarted(prompt=self._message):
                self._has_started = True
            case events.QueueChanged(queue=queue) if not self._has_started:
                mine = next((item for item in queue if item.id == self._message), None)
                if mine is None:
                    return self._not_sent("The message was taken out of the queue.")
                if mine.held and self._stop.is_due:
                    return self._not_sent(_HELD, stopped=True)
                if mine.held and self._was_held_at_once:
                    return self._not_sent("It is held until the daemon's own machine releases it.")
                if mine.held:
                    return self._not_sent("The turn before it did not finish, so it is held.")
            case events.SessionChanged(state=state) if (
                state.status == "paused" and not self._has_started
            ):
                terminal.notice(
                    f"The session is open in {state.engine}. The message is sent when that ends."
                    if state.lent
                    else f"The session is paused. `omni unpause {self._id}` sends it."
                )
                return Outcome(session=self._id, status="paused", reply="")
            case events.SessionRemoved():
                raise OmniError("not_found", f"Session {self._id} was removed.")
            case events.InboxAdded(item=item) if self._has_started and item.is_of_a_turn:
                return None if self._asker.add(item) else left_waiting(item)
            case events.InboxResolved():
                self._asker.resolved(event)
            case events.TurnEnded(outcome=outcome) if self._has_started:
                return outcome
            case events.NoteAdded(note=note) if note.kind == "settings":
                self.progress.show(event)
            case _ if self._has_started:
                self.progress.show(event)
        return None

    def _not_sent(self, message: str, stopped: bool = False) -> Outcome:
        problem = Problem("conflict", message, f"See `omni queue {self._id}`.")
        return Outcome(
            session=self._id, status="stopped" if stopped else "failed", reply="", problem=problem
        )


def conclude(outcome: Outcome, as_json: bool) -> int:
    """Says how a turn ended, and returns the exit status."""
    if as_json:
        terminal.print_json(outcome)
    if outcome.problem:
        terminal.report(outcome.problem)
    elif outcome.status == "stopped":
        err.line(
            f"Stopped. Send another message, or go on with `omni retry {outcome.session}`.",
            "yellow",
        )
    if outcome.held and outcome.status in ("stopped", "failed"):
        terminal.notice(held_notice(outcome.session, outcome.held))
    return _EXIT_STATUS.get(outcome.status, 0)


def follow(
    daemon: Connection, request: Request[Accepted], wait: bool, as_json: bool, timeout: float | None
) -> Outcome:
    """Makes a request that starts a turn, and stays with it if `wait` (its `follow`) is set."""
    stop = StopRequests(timeout)
    return stay_with(daemon, daemon.call(request), stop, wait, as_json)


def stay_with(
    daemon: Connection, accepted: Accepted, stop: StopRequests, wait: bool, as_json: bool
) -> Outcome:
    session, started = accepted.session, time.monotonic()
    origin = f", spawned by {session.parent.session}" if session.parent else ""
    state = f": queued, as the session is {session.status}" if accepted.queued else ""
    err.line(f"session {session.id} ({session.engine}{origin}){state}", "dim")
    terminal.notice(*accepted.notices)
    if not wait and stop.is_signalled:
        if not (accepted.queued and _hold(daemon, accepted)):
            daemon.call(Interrupt(session=session.id))
        return Outcome(session=session.id, status="stopped", reply="")
    if not wait:
        if not as_json:
            out.line(session.id)
        return Outcome(
            session=session.id,
            status="running" if session.status in NEEDS_YOU else session.status,
            reply="",
        )
    follower = _Follower(daemon, accepted, stop, quiet=as_json)
    try:
        outcome = follower.run()
    finally:
        follower.progress.end_line()
    if err.is_terminal and time.monotonic() - started > _BELL_AFTER_SECONDS:
        err.write("\a")
    return outcome
