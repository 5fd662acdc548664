"""Prints the events of one message's turn, and asks what the turn needs to know."""

from omni_client import terminal
from omni_client.cli.event_loop import Deadline, StopRequests, listen
from omni_client.interact.answering import Asker
from omni_client.render.progress import Progress
from omni_client.sdk.connection import Connection
from omni_client.sdk.follow import Tracker
from omni_protocol import events
from omni_protocol.errors import OmniError, Problem
from omni_protocol.requests.send import Accepted
from omni_protocol.views import InboxItem, Outcome, ShownMessage

_HELD = "It was not sent, and is held in the queue."


def left_waiting(item: InboxItem) -> Outcome:
    """Returns the outcome of a turn whose request cannot be answered in this terminal."""
    answer = " --answer TEXT" * len(item.questions)
    choice = f"`omni approve {item.id}{answer}` or `omni deny {item.id}`"
    hint = f"{choice}, then `omni wait {item.session}`."
    if item.kind == "plan" or item.questions:
        hint = f"`omni inbox {item.id}` shows it. {hint}"
    problem = Problem("needs_approval", item.summary, hint, item.id)
    return Outcome(session=item.session or "", status="waiting", reply="", problem=problem)


class Follower:
    def __init__(
        self, daemon: Connection, accepted: Accepted, stop: StopRequests, *, show_reply: bool
    ) -> None:
        self._daemon, self._stop = daemon, stop
        self._progress = Progress(show_reply=show_reply)
        self._id = accepted.session.id
        self._tracker = Tracker(daemon, accepted)
        self._asker = Asker(daemon, self._progress)
        self._early: list[events.Delta] = []
        """An engine may begin its reply to a steer before it says that it has taken it."""
        # A message is held at once if it has no environment, as through a forwarded socket.
        self._was_held_at_once = accepted.session.held == accepted.session.queued

    def run(self) -> Outcome:
        try:
            return self._until_outcome()
        finally:
            self._progress.end_line()

    def _until_outcome(self) -> Outcome:
        happenings = listen(self._daemon, self._asker, self._stop)
        outcome = None
        while outcome is None:
            match next(happenings):
                case Deadline():
                    self._tracker.stop()
                    outcome = self._final_outcome()
                case InboxItem() as unanswered:
                    outcome = left_waiting(unanswered)
                case event if event.session == self._id:
                    self._tracker.hear(event)
                    outcome = self._show(event) or self._final_outcome()
        return outcome

    def _show(self, event: events.Event) -> Outcome | None:
        """Returns an outcome if the event means that there is no point in waiting."""
        is_running = self._tracker.is_running
        match event:
            case events.SessionChanged(state=state) if state.status == "paused" and not is_running:
                terminal.notice(
                    f"The session is open in {state.engine}. The message is sent when that ends."
                    if state.lent
                    else f"The session is paused. `omni unpause {self._id}` sends it."
                )
                return Outcome(session=self._id, status="paused", reply="")
            case events.SessionRemoved():
                raise OmniError("not_found", f"Session {self._id} was removed.")
            case events.InboxAdded(item=item) if is_running and item.is_of_a_turn:
                return None if self._asker.add(item) else left_waiting(item)
            case events.NoteAdded(note=note) if note.kind in ("settings", "limit"):
                self._progress.show(event)
            case events.Delta() if not is_running:
                self._early.append(event)
            case events.TurnStarted() | events.MessageAdded(message=ShownMessage(role="assistant")):
                self._early.clear()
                if is_running:
                    self._progress.show(event)
            case _ if is_running:
                for each in (*self._early, event):
                    self._progress.show(each)
                self._early.clear()
        return None

    def _final_outcome(self) -> Outcome | None:
        match self._tracker.state:
            case "removed":
                return self._not_sent("The message was taken out of the queue.")
            case "held" if self._stop.is_due:
                return self._not_sent(_HELD, stopped=True)
            case "held" if self._was_held_at_once:
                return self._not_sent("It is held until the daemon's own machine releases it.")
            case "held":
                return self._not_sent("The turn before it did not finish, so it is held.")
        return self._tracker.outcome

    def _not_sent(self, message: str, *, stopped: bool = False) -> Outcome:
        problem = Problem("conflict", message, f"See `omni queue {self._id}`.")
        return Outcome(
            session=self._id, status="stopped" if stopped else "failed", reply="", problem=problem
        )
