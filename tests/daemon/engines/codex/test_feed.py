"""The order in which a rollout's lines join the server's notifications."""

import json

import pytest

from omni_daemon.engines.codex.feed import Feed


def event(kind, **fields):
    return {"type": "event_msg", "payload": {"type": kind, **fields}}


def item(item_id, **fields):
    return {"type": "response_item", "payload": {"id": item_id, "type": "message", **fields}}


TURN = [
    event("task_started", turn_id="t"),
    item("call", type="function_call"),
    item("result", type="function_call_output"),
    item("answer", role="assistant"),
    event("task_complete"),
    item("report", role="user"),
]
ANSWER = {"item": {"type": "agentMessage", "id": "answer"}}


def ids(notifications):
    return [params["item"]["id"] for _, params in notifications]


@pytest.fixture
def feed(tmp_path):
    """The whole turn is in the file, and only its start has been heard of."""
    path = tmp_path / "rollout.jsonl"
    path.write_text("".join(f"{json.dumps(line)}\n" for line in TURN))
    feed = Feed("thread", path)
    assert ids(feed.before("turn/started", {"turn": {"id": "t"}})) == []
    return feed


def test_a_call_is_passed_on_at_once_and_its_result_waits(feed):
    assert ids(feed.ready()) == ["call"]


def test_results_come_before_the_next_reply_and_the_reply_after_its_deltas(feed):
    assert ids(feed.before("item/started", ANSWER)) == ["call", "result"]
    assert ids(feed.ready()) == ids(feed.before("item/completed", ANSWER)) == []
    assert ids(feed.ready()) == ["answer"]


def test_the_end_of_a_turn_comes_after_all_its_lines_and_before_later_ones(feed):
    assert ids(feed.before("turn/completed", {})) == ["call", "result", "answer"]
    assert ids(feed.ready()) == ["report"]


def test_silence_frees_all_lines_up_to_the_end_of_the_turn(feed):
    assert ids(feed.ready(is_quiet=True)) == ["call", "result", "answer"]


def test_half_a_line_waits_for_its_rest(tmp_path):
    path, text = tmp_path / "rollout.jsonl", f"{json.dumps(TURN[-1])}\n"
    feed = Feed("thread", path)
    path.write_text(text[:20])
    assert ids(feed.ready()) == []
    path.write_text(text)
    assert ids(feed.ready()) == ["report"]
