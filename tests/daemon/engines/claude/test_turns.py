"""Output that the scripted model cannot draw from the real CLI at will."""

import msgspec

from omni_daemon.engines.claude.turns import Turns
from omni_daemon.engines.claude.wire import Output
from omni_daemon.engines.events import Asked, Began, Ended, Withdrawn
from tests.support.claude import user

INIT = {"type": "system", "subtype": "init"}
RESULT = {"type": "result", "result": "done"}
ASKED = Asked(id="1", summary="Bash: ls", detail="ls")


def hear(turns, *lines):
    for line in lines:
        turns.take(msgspec.convert(line, Output))
    return turns.drain()


def test_a_long_wait_for_a_limit_fails_at_once():
    turns = Turns({})
    turns.prompted("p", user("hello"))
    retry = {"type": "system", "subtype": "api_retry", "error": "rate_limit"}
    assert hear(turns, INIT, retry | {"retry_delay_ms": 3_600_000}) == []
    assert turns.must_interrupt
    _, ended = hear(turns, RESULT | {"is_error": True})
    assert ended.problem.kind == "rate_limit"
    assert "3600 s" in ended.problem.message
    assert ended.sound


def test_a_reply_that_is_never_mirrored_is_a_failure_and_not_an_empty_turn():
    turns = Turns({})
    turns.prompted("p", user("hello"))
    reply = {"type": "assistant", "uuid": "a", "message": {"model": "claude-opus-5-6"}}
    _, ended = hear(turns, INIT, reply, RESULT)
    assert ended.problem.kind == "unsupported"


def test_a_subagents_request_always_has_a_turn_around_it():
    turns = Turns({})
    turns.asked(ASKED, by_subagent=True)
    assert turns.drain() == [Began(), ASKED]
    assert not any(isinstance(event, Began | Ended) for event in hear(turns, INIT, RESULT))
    turns.answered("1")
    assert turns.drain() == [Ended()]

    turns.asked(ASKED, by_subagent=True)
    cancel = {"type": "control_cancel_request", "request_id": "1"}
    assert hear(turns, cancel) == [Began(), ASKED, Withdrawn("1"), Ended()]
