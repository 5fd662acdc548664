"""Orders of events that the real opencode gives only now and then."""

import time

from omni_daemon.engines.events import Steered
from omni_daemon.engines.opencode.client import News
from omni_daemon.engines.opencode.turns import SETTLE_SECONDS, Turn
from omni_protocol.messages import Message, Text


def hear(turn, kind, **about):
    list(turn.hear(News(kind, {"sessionID": "ses_1", **about}), now=0))


def replying():
    turn = Turn("ses_1", [], "msg_0", began=0)
    hear(turn, "message.updated", info={"id": "msg_1", "role": "assistant"})
    return turn


def call(turn, name, status):
    part = {"id": f"prt_{name}", "messageID": "msg_1", "type": "tool", "callID": name}
    hear(turn, "message.part.updated", part=part | {"state": {"status": status}})


def reported(turn, now=SETTLE_SECONDS):
    messages = [said.message for said in turn.ready(now)]
    return [m.result.call_id if m.result else [each.id for each in m.calls] for m in messages]


def test_a_reply_waits_for_a_call_that_is_still_being_written():
    turn = replying()
    call(turn, "a", "completed")
    assert reported(turn, now=0) == []
    call(turn, "b", "pending")
    assert reported(turn) == []
    call(turn, "b", "running")
    assert reported(turn) == [["a", "b"], "a"]


def test_a_call_after_a_long_pause_is_a_reply_of_its_own_and_needs_a_reload():
    turn = replying()
    call(turn, "a", "running")
    assert reported(turn) == [["a"]]
    call(turn, "b", "completed")
    assert reported(turn) == []
    call(turn, "a", "completed")
    assert reported(turn) == ["a", ["b"], "b"]
    assert turn.ended(None, is_stopped=False).diverged


def test_a_retry_that_is_far_off_ends_the_turn_with_its_cause():
    turn = replying()
    status = {"type": "retry", "message": "Too Many Requests", "next": (time.time() + 600) * 1000}
    hear(turn, "session.status", status=status)
    assert turn.hopeless.kind == "rate_limit"


def test_an_overflow_that_a_summary_does_not_cure_ends_the_turn():
    turn = replying()
    overflow = {"name": "ContextOverflowError", "data": {"message": "9000 > 8192"}}
    hear(turn, "session.error", error=overflow)
    assert turn.hopeless is None
    hear(turn, "session.error", error=overflow)
    assert turn.hopeless.kind == "context_too_long" and "8192" in turn.hopeless.message


def test_a_steer_is_reported_where_the_model_got_it_and_not_where_it_was_filed():
    turn, steer = replying(), Message("user", (Text("turn left"),))
    turn.expect_steer("msg_2", steer)
    hear(turn, "message.updated", info={"id": "msg_2", "role": "user"})
    call(turn, "a", "completed")
    assert reported(turn) == [["a"], "a"]
    hear(turn, "message.updated", info={"id": "msg_3", "role": "assistant", "parentID": "msg_2"})
    assert list(turn.ready(SETTLE_SECONDS)) == [Steered(steer.id)]
