"""One session, followed on a connection of its own, and the editor's prompts that wait on it."""

from contextlib import suppress
from typing import TypeVar

from msgspec import Struct

from omni_client.acp.display import Display
from omni_client.acp.permissions import Permissions
from omni_client.acp.rpc import explained
from omni_client.sdk.connection import Connection
from omni_protocol import events
from omni_protocol.errors import OmniError, Problem
from omni_protocol.framing import RequestId
from omni_protocol.requests import Request
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.queue import ChangeQueue
from omni_protocol.requests.send import Accepted
from omni_protocol.views import Outcome, Queued, held_notice

T = TypeVar("T")


class Prompt(Struct, kw_only=True):
    request_id: RequestId
    is_on_show: bool
    """The editor drew the message itself."""
    was_in_queue: bool = False
    has_started: bool = False
    is_cancelled: bool = False


class Link:
    def __init__(self, daemon: Connection, display: Display, session_id: str) -> None:
        self.daemon, self.display, self.id = daemon, display, session_id
        self.is_open = True
        self.permissions = Permissions(display, self.call)
        self.prompts: dict[str, Prompt] = {}
        """By the id of their message."""

    def call(self, request: Request[T]) -> T:
        return self.daemon.call(request)

    def await_turn(self, accepted: Accepted, request_id: RequestId, is_on_show: bool) -> None:
        self.prompts[accepted.message] = Prompt(request_id=request_id, is_on_show=is_on_show)
        if accepted.queued:
            self.display.remark(f"Queued, as the session is {accepted.session.status}.")
        for notice in accepted.notices:
            self.display.remark(notice)

    def cancel(self) -> None:
        for prompt in self.prompts.values():
            prompt.is_cancelled = True
        is_ours = not self.prompts
        self.catch_up()
        for message, prompt in self.prompts.items():
            is_ours |= prompt.has_started or not self._hold(message)
        # A prompt that only waited behind a terminal's turn is no reason to stop that turn.
        if is_ours:
            self.call(Interrupt(session=self.id))
            self.catch_up()

    def _hold(self, message: str) -> bool:
        with suppress(OmniError):  # Its turn has begun.
            self.call(ChangeQueue(session=self.id, hold=(message,)))
            return True
        return False

    def catch_up(self, also: tuple[int, ...] = ()) -> None:
        """Shows the events that have come, or stops early once a descriptor is readable."""
        try:
            while self.is_open and (event := self.daemon.next_event(0, also)):
                self.hear(event)
        except OmniError as error:
            self.close(error.problem)

    def hear(self, event: events.Event) -> None:
        display = self.display
        match event:
            case events.TurnStarted(prompt=str(message)) if message in self.prompts:
                self.prompts[message].has_started = True
            case events.Delta():
                display.delta(event.kind, event.text)
            case events.Activity():
                display.activity(event.text)
            case events.MessageAdded(message=shown):
                prompt = self.prompts.get(shown.id)
                if not (prompt and prompt.is_on_show):
                    display.message(self.daemon, self.id, shown)
            case events.NoteAdded(note=note) if note.kind != "error":
                display.note(note)
            case events.HistoryChanged(summary=summary) if summary:
                display.correct(self.daemon, self.id, f"The history changed: {summary}.")
            case events.InboxAdded():
                self.permissions.add(event.item)
            case events.InboxResolved():
                self.permissions.resolved(event)
            case events.QueueChanged():
                self._queue_changed(event.queue)
            case events.TurnEnded():
                self.turn_ended(event.prompt, event.outcome)
            case events.SessionRemoved():
                display.remark(f"Session {self.id} was removed.")
                self.close()

    def turn_ended(self, message: str | None, outcome: Outcome) -> None:
        self.display.end_reply()
        if outcome.held and outcome.status != "idle":
            self.display.remark(held_notice(self.id, outcome.held))
        if message in self.prompts:
            self._finish(message, outcome.problem, outcome.status == "stopped")
        elif outcome.problem:
            self.display.remark("The turn failed.", explained(outcome.problem))

    def _queue_changed(self, queue: list[Queued]) -> None:
        is_held = {item.id: item.held for item in queue}
        for message, prompt in list(self.prompts.items()):
            # An event from before the message was sent does not hold it either.
            prompt.was_in_queue |= message in is_held
            if prompt.was_in_queue and not prompt.has_started and is_held.get(message, True):
                held = f"It is on hold, and `omni queue {self.id} --release` sends it."
                why = held if message in is_held else "It was taken out of the queue."
                self.display.remark(f"The model did not get your message. {why}")
                self._finish(message, None, was_stopped=True)

    def _finish(self, message: str, problem: Problem | None, was_stopped: bool) -> None:
        prompt, editor = self.prompts.pop(message), self.display.editor
        if problem and not prompt.is_cancelled:
            editor.refuse(prompt.request_id, problem)
        else:
            reason = "cancelled" if was_stopped or prompt.is_cancelled else "end_turn"
            editor.answer(prompt.request_id, {"stopReason": reason})

    def close(self, problem: Problem | None = None) -> None:
        self.is_open = False
        self.daemon.close()
        self.permissions.withdraw_all()
        self.display.end_reply()
        for message in list(self.prompts):
            self._finish(message, problem, was_stopped=True)
