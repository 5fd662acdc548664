"""Starts a turn, waits for it and says how it ended, for `send`, `rerun`, `retry` and `draft`."""

import time

from omni_client import terminal
from omni_client.cli.event_loop import StopRequests
from omni_client.sdk.connection import Connection
from omni_client.terminal import err, out
from omni_protocol.requests import Request
from omni_protocol.requests.send import Accepted
from omni_protocol.views import NEEDS_YOU, Outcome, unfinished_notice

_EXIT_STATUS = {"failed": 1, "waiting": 3, "stopped": 130}
# A turn this long has probably lost its user's attention.
_BELL_AFTER_SECONDS = 10


def conclude(outcome: Outcome, as_json: bool) -> int:
    """Says how a turn ended, and returns the exit status."""
    if as_json:
        terminal.print_json(outcome)
    if outcome.problem:
        terminal.report(outcome.problem)
    elif outcome.status == "stopped" and not outcome.replay:
        err.line(
            f"Stopped. Send another message, or go on with `omni retry {outcome.session}`.",
            "yellow",
        )
    unfinished = unfinished_notice(outcome.session, outcome)
    if unfinished and outcome.status in ("stopped", "failed"):
        terminal.notice(unfinished.text)
    if outcome.status == "idle" and (verdict := outcome.check):
        if not verdict.passed and not as_json:
            err.line(f"The check's output:\n{verdict.output.rstrip() or '(none)'}")
        return 0 if verdict.passed else 1
    return _EXIT_STATUS.get(outcome.status, 0)


def follow(
    daemon: Connection,
    request: Request[Accepted],
    *,
    wait: bool,
    as_json: bool,
    timeout: float | None,
) -> Outcome:
    """Makes a request that starts a turn. To `wait`, the request must have `follow` set."""
    stop = StopRequests(timeout)
    return follow_accepted(daemon, daemon.call(request), stop, wait=wait, as_json=as_json)


def follow_accepted(
    daemon: Connection, accepted: Accepted, stop: StopRequests, *, wait: bool, as_json: bool
) -> Outcome:
    session, started = accepted.session, time.monotonic()
    origin = f", spawned by {session.parent.session}" if session.parent else ""
    state = f": queued, as the session is {session.status}" if accepted.queued else ""
    if accepted.is_steer:
        state = ": waiting for the turn's next step"
    err.line(f"session {session.id} ({session.engine}{origin}){state}", "dim")
    terminal.notice(*accepted.notices)
    if not wait and stop.is_signalled:
        from omni_client.sdk.follow import stop_without_events

        stop_without_events(daemon, accepted)
        return Outcome(session=session.id, status="stopped", reply="")
    if not wait:
        if not as_json:
            out.line(session.id)
        return Outcome(
            session=session.id,
            status="running" if session.status in NEEDS_YOU else session.status,
            reply="",
        )
    # It is imported while the engine is at work, so that the prompt does not wait for it.
    from omni_client.cli.follower import Follower

    outcome = Follower(daemon, accepted, stop, show_reply=not as_json).run()
    if err.is_terminal and time.monotonic() - started > _BELL_AFTER_SECONDS:
        err.write("\a")
    return outcome
