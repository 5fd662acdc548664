from itertools import takewhile
from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.event_loop import Deadline, listen
from omni_client.cli.follow import conclude, left_waiting
from omni_client.cli.options import Json, Which
from omni_client.cli.parameters import Option
from omni_client.interact.answering import Asker
from omni_client.render.progress import Progress
from omni_client.sdk.connection import Connection, connect
from omni_protocol import events
from omni_protocol.errors import OmniError
from omni_protocol.requests.show import Show
from omni_protocol.requests.watch import Subscribe
from omni_protocol.views import IN_A_TURN, InboxItem, Outcome, Session

GROUP = commands.TALK


def run(
    which: Which,
    *,
    timeout: Annotated[
        float | None, Option("--timeout", "Give up after this long.", "SECONDS")
    ] = None,
    as_json: Json = False,
) -> int:
    """Wait until the session stops working, print the last reply, and exit as send would.

    Leaving does not interrupt the turn.
    """
    outcome = _wait(connect(), which.reference, timeout)
    if outcome.reply and not as_json:
        terminal.out.line(outcome.reply.removesuffix("\n"))
    return conclude(outcome, as_json)


def _wait(daemon: Connection, reference: str | None, timeout: float | None) -> Outcome:
    """Waits for the session and not for one message, so queued turns are waited for too."""
    snapshot = daemon.call(Subscribe(session=reference, last=0)).snapshot
    assert snapshot
    session, asker = snapshot.transcript.session, Asker(daemon, Progress())
    happenings = listen(daemon, asker, Deadline(timeout))
    for item in snapshot.inbox:
        if item.is_of_a_turn and not asker.add(item):
            return left_waiting(item)
    while session.status in IN_A_TURN:
        match next(happenings):
            case Deadline():
                message = f"Session {session.id} is still working."
                raise OmniError("conflict", message, "Wait again.")
            case events.SessionChanged(state=state):
                session = state
            case events.InboxAdded(item=item) if item.is_of_a_turn and not asker.add(item):
                return left_waiting(item)
            case events.TurnEnded(outcome=outcome) if outcome.status != "idle":
                return outcome
            case InboxItem() as unanswered:
                return left_waiting(unanswered)
    return _last_outcome(daemon, session)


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
    )
