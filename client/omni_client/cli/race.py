"""Starts several attempts at once, and shows them until all have ended."""

import time
from shlex import quote

from msgspec import Struct
from msgspec.structs import replace

from omni_client import terminal
from omni_client.cli.event_loop import Deadline, StopRequests, listen
from omni_client.cli.follow import conclude, follow_accepted
from omni_client.cli.follower import left_waiting
from omni_client.interact.answering import Asker
from omni_client.render.progress import Progress
from omni_client.render.race import best_first, race_table, result_label
from omni_client.sdk.connection import Connection
from omni_client.sdk.costs import known_costs
from omni_client.sdk.follow import Tracker
from omni_client.terminal import Style, err, out
from omni_protocol import events
from omni_protocol.errors import OmniError
from omni_protocol.messages import ToolCall, first_line
from omni_protocol.requests.race import InterruptAll, Race, Standing
from omni_protocol.settings import Settings
from omni_protocol.views import IN_A_TURN, InboxItem, Outcome, Session

# The daemon's own limit is far lower. This one only avoids building a huge request.
_MOST_ATTEMPTS = 1000


class _Attempt(Struct):
    session: Session
    tracker: Tracker
    unanswered: InboxItem | None = None
    """A request that cannot be answered here. Someone may still answer it elsewhere."""
    seconds: float = 0
    left: Outcome | None = None
    """Why there is no point in waiting for it, although its replay is unfinished."""

    @property
    def outcome(self) -> Outcome | None:
        if self.unanswered and self.tracker.state == "waiting":
            return left_waiting(self.unanswered)
        return self.tracker.outcome or self.left


def attempts_for(engines: list[Settings], count: int) -> list[Settings]:
    if not 1 <= count <= _MOST_ATTEMPTS:
        raise OmniError("usage", f"-n cannot be {count}.", "Give the attempts for each engine.")
    attempts = [settings for settings in engines for _ in range(count)]
    if len(attempts) == 1:
        return attempts
    return [replace(s, name=s.name and f"{s.name}-{at}") for at, s in enumerate(attempts, 1)]


def race(
    daemon: Connection, request: Race, *, wait: bool, as_json: bool, timeout: float | None
) -> int:
    if len(request.attempts) > 1:
        err.line(f"Starting {len(request.attempts)} attempts.")
    # Ctrl-C while worktrees are being prepared hangs up, and then nothing starts.
    accepted = daemon.call(request)
    stop = StopRequests(timeout)
    if len(accepted) == 1:
        return conclude(
            follow_accepted(daemon, accepted[0], stop, wait=wait, as_json=as_json), as_json
        )
    for each in accepted:
        err.line(f"session {each.session.id} ({each.session.engine}) in {each.session.cwd}", "dim")
        terminal.notice(*each.notices)
    attempts = [_Attempt(each.session, Tracker(daemon, each)) for each in accepted]
    if wait:
        _Watcher(daemon, attempts, stop).run()
        standings = [
            Standing(session=each.session, outcome=each.outcome, seconds=each.seconds)
            for each in attempts
        ]
        return conclude_race(daemon, standings, as_json=as_json, stop=stop)
    if as_json:
        terminal.print_json(
            [Outcome(session=each.session.id, status="running", reply="") for each in attempts]
        )
    else:
        out.line("\n".join(each.session.id for each in attempts))
        terminal.notice(f"`omni wait {attempts[0].session.id} --race` shows the results.")
    return 0


def conclude_race(
    daemon: Connection,
    standings: list[Standing],
    *,
    as_json: bool,
    stop: StopRequests | None = None,
) -> int:
    """Says how the attempts ended, and returns the exit status."""
    outcomes = [each.outcome for each in standings if each.outcome]
    ranked = best_first(standings)
    if as_json:
        terminal.print_json(outcomes)
    else:
        out.write(race_table(ranked, known_costs(daemon, (each.session for each in ranked))))
    for outcome in outcomes:
        if problem := outcome.problem:
            terminal.report(replace(problem, message=f"{outcome.session}: {problem.message}"))
    verdicts = [outcome.check for outcome in outcomes if outcome.check]
    has_winner = any(verdict.passed for verdict in verdicts)
    best = ranked[0].session.name or ranked[0].session.id
    if has_winner:
        terminal.notice(f"{best} wins. `omni apply {quote(best)}` keeps it.")
    elif verdicts:
        was_checked = ranked[0].outcome and ranked[0].outcome.status == "idle"
        more = f" `omni wait {quote(best)}` shows its check's output." if was_checked else ""
        terminal.notice(f"No attempt has passed.{more}")
    elif any(outcome.files for outcome in outcomes):
        terminal.notice("`omni diff A B` compares two attempts; `omni apply SESSION` keeps one.")
    statuses = {outcome.status for outcome in outcomes}
    if stop and stop.is_signalled and not all(verdict.finished for verdict in verdicts):
        return 130
    if has_winner:
        return 0
    if "stopped" in statuses and ((stop and stop.is_due) or "idle" not in statuses):
        return 130
    if "waiting" in statuses:
        return 3
    return 1 if statuses == {"failed"} or verdicts else 0


class _Watcher:
    def __init__(self, daemon: Connection, attempts: list[_Attempt], stop: StopRequests) -> None:
        self._daemon, self._stop = daemon, stop
        self._attempts = {attempt.session.id: attempt for attempt in attempts}
        self._asker = Asker(daemon, Progress())
        self._started = time.monotonic()

    def run(self) -> None:
        happenings = listen(self._daemon, self._asker, self._stop)
        while not all(attempt.outcome for attempt in self._attempts.values()):
            match next(happenings):
                case Deadline():
                    self._stop_all()
                case InboxItem() as item:
                    # The input has ended, so nobody here can answer this or any later question.
                    self._attempts[item.session or ""].unanswered = item
                    self._asker.resolved(events.InboxResolved("", item.id, "withdrawn"))
                case event if not self._attempts[event.session].tracker.outcome:
                    self._hear(self._attempts[event.session], event)

    def _stop_all(self) -> None:
        """Uses one request, so that no attempt goes on while another is being stopped."""
        running = [each for each in self._attempts.values() if not each.tracker.outcome]
        for attempt in running:
            attempt.unanswered = None
        self._daemon.call(InterruptAll(sessions=[attempt.session.id for attempt in running]))

    def _hear(self, attempt: _Attempt, event: events.Event) -> None:
        def say(text: str, style: Style) -> None:
            label = f"{attempt.session.id} {attempt.session.engine}"
            err.write(f"{err.text(label, 'cyan')}  {err.text(text, style)}\n")

        attempt.seconds = time.monotonic() - self._started
        attempt.tracker.hear(event)
        match event:
            case events.SessionChanged(state=state):
                attempt.session = state
                if state.status not in IN_A_TURN:
                    attempt.left = Outcome(
                        session=state.id, status=state.status, reply="", held=state.held
                    )
            case events.MessageAdded(message=message) if message.role == "assistant":
                if line := first_line(message.text):
                    say(line, "dim")
                for part in message.parts:
                    if isinstance(part, ToolCall):
                        say(f"→ {message.title_of(part)}", "magenta")
            case events.Activity(text=text):
                say(text, "dim")
            case events.NoteAdded(note=note) if note.kind not in ("error", "interrupted"):
                say(first_line(note.text, 200), "yellow")
            case events.InboxAdded(item=item) if item.is_of_a_turn:
                say("needs you", "yellow")
                if not self._asker.add(item):
                    attempt.unanswered = item
            case events.InboxResolved():
                attempt.unanswered = None
            case events.TurnEnded(outcome=outcome, next=None):
                label, style = result_label(outcome)
                say(f"{label} after {attempt.seconds:.1f}s", style)
