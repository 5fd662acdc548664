"""Follows one session on its own connection, and answers the editor's prompts to it."""

from typing import TypeVar

from msgspec import Struct

from omni_client.acp import live_work
from omni_client.acp.display import Display
from omni_client.acp.hints import hint_for_editor, in_editor_words
from omni_client.acp.permissions import Permissions
from omni_client.acp.rpc import explained
from omni_client.sdk.connection import Connection
from omni_client.sdk.follow import Tracker
from omni_protocol import events
from omni_protocol.errors import OmniError, Problem
from omni_protocol.framing import RequestId
from omni_protocol.requests import Request
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.send import Accepted
from omni_protocol.views import LiveWork, Outcome, unfinished_notice

T = TypeVar("T")


class PendingPrompt(Struct, kw_only=True):
    """A `session/prompt` request, which is answered when its turn ends."""

    request_id: RequestId
    tracker: Tracker
    is_drawn: bool
    """Whether the editor has drawn the message itself."""


class Subscription:
    def __init__(self, daemon: Connection, display: Display, session_id: str) -> None:
        self.daemon, self.display, self.id = daemon, display, session_id
        self.is_open = True
        self.work = LiveWork()
        self.permissions = Permissions(display, self.call)
        self.prompts: dict[str, PendingPrompt] = {}
        """The keys are message ids."""
        self._calls: set[str] = set()
        """The ids of the running turn's tool calls."""

    def call(self, request: Request[T]) -> T:
        try:
            return self.daemon.call(request)
        except OmniError as error:
            error.problem = self.reworded(error.problem)
            raise

    def reworded(self, problem: Problem) -> Problem:
        return in_editor_words(problem, self.id)

    def await_turn(self, accepted: Accepted, request_id: RequestId, *, is_drawn: bool) -> None:
        self.prompts[accepted.message] = PendingPrompt(
            request_id=request_id, tracker=Tracker(self, accepted), is_drawn=is_drawn
        )
        if accepted.is_steer:
            self.display.remark("Queued for the running turn's next step.")
        elif accepted.queued:
            self.display.remark(f"Queued, as the session is {accepted.session.status}.")
        for notice in accepted.notices:
            self.display.remark(notice)

    def cancel(self) -> None:
        """Stops the editor's own prompts or, if it has none, the turn that it is watching."""
        if not self.prompts:
            self.call(Interrupt(session=self.id))
        # The newest goes first, so that none of them starts when an earlier one stops.
        for prompt in reversed(self.prompts.values()):
            prompt.tracker.stop()
        self.catch_up()
        self._answer_unsent()

    def catch_up(self, also: tuple[int, ...] = ()) -> None:
        """Shows the events that have come, or stops early once a descriptor is readable."""
        try:
            while self.is_open and (event := self.daemon.next_event(0, also)):
                self.hear(event)
        except OmniError as error:
            self.close(error.problem)

    def hear(self, event: events.Event) -> None:
        display = self.display
        for pending in self.prompts.values():
            pending.tracker.hear(event)
        match event:
            case events.Delta():
                display.delta(event.kind, event.text)
            case events.Activity():
                display.activity(event.text)
            case events.MessageAdded(message=shown):
                self._calls.update(shown.call_summaries)
                prompt = self.prompts.get(shown.id)
                if not (prompt and prompt.is_drawn):
                    display.message(self.daemon, self.id, shown)
            case events.NoteAdded(note=note) if note.kind != "error":
                display.note(note)
            case events.HistoryChanged(summary=summary) if summary:
                display.correct(self.daemon, self.id, f"The history changed: {summary}.")
            case events.InboxAdded():
                self.permissions.add(event.item)
            case events.InboxResolved():
                self.permissions.resolved(event)
            case events.WorkChanged():
                self.show_work(event.work)
            case events.QueueChanged():
                self._answer_unsent()
            case events.TurnEnded():
                self.turn_ended(event.outcome)
            case events.SessionRemoved():
                display.remark(f"Session {self.id} was removed.")
                self.close()

    def show_work(self, work: LiveWork) -> None:
        old, self.work = self.work, work
        live_work.show_changes(self.display, old, work)

    def _end_turn_on_display(self) -> None:
        self.display.end_reply()
        self.display.abandon(self._calls)
        self._calls.clear()

    def turn_ended(self, outcome: Outcome) -> None:
        self._end_turn_on_display()
        if outcome.status != "idle" and (notice := unfinished_notice(self.id, outcome)):
            self.display.remark(hint_for_editor(notice, self.id))
        problem = outcome.problem and self.reworded(outcome.problem)
        ended = [key for key, prompt in self.prompts.items() if prompt.tracker.state == "ended"]
        for message in ended:
            self._finish(message, problem, was_stopped=outcome.status == "stopped")
        if problem and not ended:
            self.display.remark("The turn failed.", explained(problem))

    def _answer_unsent(self) -> None:
        reasons = {
            "held": f"It is on hold, and `omni queue {self.id} --release` sends it.",
            "removed": "It was taken out of the queue.",
        }
        for message, prompt in list(self.prompts.items()):
            if why := reasons.get(prompt.tracker.state):
                self.display.remark(f"The model did not get your message. {why}")
                self._finish(message, None, was_stopped=True)

    def _finish(self, message: str, problem: Problem | None, *, was_stopped: bool) -> None:
        prompt, editor = self.prompts.pop(message), self.display.editor
        self.display.abandon([message])  # A shell command's row has this id.
        if problem and not prompt.tracker.is_stopping:
            editor.refuse(prompt.request_id, problem)
        else:
            reason = "cancelled" if was_stopped or prompt.tracker.is_stopping else "end_turn"
            editor.answer(prompt.request_id, {"stopReason": reason})

    def close(self, problem: Problem | None = None) -> None:
        self.is_open = False
        self.daemon.close()
        self.permissions.withdraw_all()
        self._end_turn_on_display()
        for message in list(self.prompts):
            self._finish(message, problem, was_stopped=True)
