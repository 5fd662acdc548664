"""The tracker of a sent message."""

import pytest

from omni_client.sdk.follow import Tracker
from omni_protocol import events
from omni_protocol.errors import OmniError
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.queue import ChangeQueue
from omni_protocol.requests.send import Accepted
from omni_protocol.views import InboxItem, Outcome, Queued, Session

OUTCOME = Outcome(session="s", status="idle", reply="done")
STARTED = events.TurnStarted("s", "mine", "t2")
ENDED = events.TurnEnded("s", "mine", OUTCOME, "t2")
OTHER_STARTED = events.TurnStarted("s", "other", "t1")
OTHER_ENDED = events.TurnEnded("s", "other", OUTCOME, "t1")
QUEUED = events.QueueChanged("s", [Queued("mine", "text", held=False)])
HELD = events.QueueChanged("s", [Queued("mine", "text", held=True)])
EMPTY = events.QueueChanged("s", [])
HOLD = ChangeQueue(session="s", hold=("mine",))


def asked(item_id, kind="permission"):
    return events.InboxAdded("s", InboxItem(id=item_id, kind=kind, session="s", summary=""))


def allowed(item_id):
    return events.InboxResolved("s", item_id, "allowed")


class Daemon:
    def __init__(self, can_hold=True):
        self.can_hold, self.requests = can_hold, []

    def call(self, request):
        if request == HOLD and not self.can_hold:
            raise OmniError("not_found", "It is not in the queue.")
        self.requests.append(request)


def after(heard, daemon=None):
    session = Session(id="s", engine="demo", cwd="/")
    tracker = Tracker(daemon or Daemon(), Accepted(session=session, message="mine", queued=True))
    for event in heard:
        tracker.hear(event)
    return tracker


STORIES = {
    "another turn comes and goes": ([OTHER_STARTED, asked("a"), OTHER_ENDED], "queued"),
    "the queue from before it was sent": ([EMPTY], "queued"),
    "held": ([QUEUED, HELD], "held"),
    "released": ([HELD, QUEUED], "queued"),
    "taken out": ([QUEUED, EMPTY], "removed"),
    "its session is removed": ([STARTED, events.SessionRemoved("s")], "removed"),
    "another session is removed": ([STARTED, events.SessionRemoved("x")], "started"),
    "it leaves the queue to start": ([QUEUED, STARTED, EMPTY], "started"),
    "one of two requests is answered": ([STARTED, asked("a"), asked("b"), allowed("a")], "waiting"),
    "its request is answered": ([STARTED, asked("a"), allowed("a")], "started"),
    "an approval is no request of the turn": ([STARTED, asked("a", "rerun")], "started"),
    "ended": ([STARTED, ENDED, OTHER_STARTED, EMPTY], "ended"),
    "its turn ends under another prompt": (
        [STARTED, events.TurnEnded("s", "later", OUTCOME, "t2")],
        "ended",
    ),
}


@pytest.mark.parametrize(("heard", "state"), STORIES.values(), ids=STORIES)
def test_the_state_follows_the_events(heard, state):
    assert after(heard).state == state


def test_stopping_a_queued_message_holds_it():
    tracker = after([OTHER_STARTED, QUEUED], daemon := Daemon())
    tracker.stop()
    assert (tracker.state, daemon.requests) == ("held", [HOLD])


def test_stopping_names_the_turn():
    after([STARTED], daemon := Daemon()).stop()
    assert daemon.requests == [Interrupt(session="s", turn="t2")]


def test_a_turn_that_starts_while_it_is_being_stopped_is_interrupted():
    tracker = after([QUEUED], daemon := Daemon(can_hold=False))
    tracker.stop()
    tracker.hear(STARTED)
    assert daemon.requests == [Interrupt(session="s", turn="t2")]


def test_stopping_a_message_that_was_just_taken_out_leaves_the_other_turn_alone():
    tracker = after([OTHER_STARTED, QUEUED], daemon := Daemon(can_hold=False))
    tracker.stop()
    tracker.hear(EMPTY)
    assert (tracker.state, daemon.requests) == ("removed", [])


def test_stopping_after_the_end_does_nothing():
    after([STARTED, ENDED], daemon := Daemon()).stop()
    assert daemon.requests == []


def test_a_daemon_without_turn_ids_is_followed_and_stopped():
    tracker = after([events.TurnStarted("s", "mine")], daemon := Daemon())
    tracker.stop()
    tracker.hear(events.TurnEnded("s", "mine", OUTCOME))
    assert (daemon.requests, tracker.outcome) == ([Interrupt(session="s")], OUTCOME)
