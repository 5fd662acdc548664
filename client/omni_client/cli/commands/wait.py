from itertools import takewhile
from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.event_loop import Deadline, listen
from omni_client.cli.follow import conclude
from omni_client.cli.follower import left_waiting
from omni_client.cli.options import Json
from omni_client.cli.parameters import Option
from omni_client.cli.race import conclude_race
from omni_client.cli.race_options import Several
from omni_client.interact.answering import Asker
from omni_client.render.progress import Progress
from omni_client.sdk.connection import Connection, connect
from omni_protocol import events
from omni_protocol.errors import OmniError
from omni_protocol.requests.race import GetRace
from omni_protocol.requests.show import Show
from omni_protocol.requests.watch import Subscribe
from omni_protocol.views import IN_A_TURN, InboxItem, Outcome, Session, wait_notice

GROUP = commands.TALK


def run(
    which: Several,
    *,
    timeout: Annotated[
        float | None, Option("--timeout", "Give up after this long.", "SECONDS")
    ] = None,
    as_json: Json = False,
) -> int:
    """Wait until the session stops working, print the last reply, and exit as send would.

    Leaving does not interrupt the turn. For a race or several sessions it prints their table.

    Examples:
      omni wait --race
    """
    daemon = connect()
    found = daemon.call(GetRace(sessions=which.references, rivals=which.race))
    ids = [each.session.id for each in found]
    early = _wait(daemon, ids, timeout)
    standings = daemon.call(GetRace(sessions=ids))
    for each in standings:
        known = early.get(each.session.id) or each.outcome
        each.outcome = known or _last_outcome(daemon, each.session)
    if not which.is_one:
        return conclude_race(daemon, standings, as_json=as_json)
    outcome = standings[0].outcome
    assert outcome
    if outcome.reply and not as_json:
        terminal.out.line(outcome.reply.removesuffix("\n"))
    return conclude(outcome, as_json)


def _wait(daemon: Connection, ids: list[str], timeout: float | None) -> dict[str, Outcome]:
    """Waits for the sessions and not for one message, so queued turns are waited for too.

    Returns, by session id, the outcome of each turn that did not finish or waits for an answer.
    """
    asker, early, working = Asker(daemon, Progress()), dict[str, Outcome](), set[str]()
    happenings = listen(daemon, asker, Deadline(timeout))

    def leave(outcome: Outcome) -> None:
        early[outcome.session] = outcome
        working.discard(outcome.session)

    for session_id in ids:
        snapshot = daemon.call(Subscribe(session=session_id, last=0)).snapshot
        assert snapshot
        if snapshot.transcript.session.status in IN_A_TURN:
            working.add(session_id)
        if notice := wait_notice(snapshot.transcript.session):
            terminal.notice(notice)
        for item in snapshot.inbox:
            if item.is_of_a_turn and session_id in working and not asker.add(item):
                leave(left_waiting(item))
    while working:
        match next(happenings):
            case Deadline():
                message = f"Session {min(working)} is still working."
                raise OmniError("conflict", message, "Wait again.")
            case InboxItem() as unanswered:
                leave(left_waiting(unanswered))
                asker.resolved(events.InboxResolved("", unanswered.id, "withdrawn"))
            case event if event.session not in working:
                pass
            case events.SessionChanged(state=state) if state.status not in IN_A_TURN:
                working.discard(state.id)
            case events.InboxAdded(item=item) if item.is_of_a_turn and not asker.add(item):
                leave(left_waiting(item))
            case events.NoteAdded(note=note) as added if note.kind == "limit":
                terminal.notice(f"{added.session}: {note.text}")
            case events.TurnEnded(outcome=outcome) if outcome.status != "idle":
                leave(outcome)
    return early


def _last_outcome(daemon: Connection, session: Session) -> Outcome:
    messages = daemon.call(Show(session=session.id, last=500, brief=True)).messages
    turn = takewhile(lambda m: m.role != "user" or m.synthetic, reversed(messages))
    texts = [message.text for message in turn if message.role == "assistant" and message.text]
    reply = "\n\n".join(reversed(texts))
    return Outcome(
        session=session.id,
        status=session.status,
        reply=reply,
        problem=session.problem,
        held=session.held,
        replay=session.replay,
    )
