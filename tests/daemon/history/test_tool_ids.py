import re

import pytest

from omni_daemon.history.tool_ids import with_valid_tool_ids
from tests.support.messages import call, prompt, result


def test_valid_ids_are_left_alone():
    history = [prompt("go"), call("call_1"), result("call_1")]
    assert with_valid_tool_ids(history) == history


@pytest.mark.parametrize("call_id", ["", "a.b", "é", "x" * 41])
def test_an_invalid_id_is_replaced_in_the_call_and_in_its_result(call_id):
    made, answer = with_valid_tool_ids([call(call_id), result(call_id)], id_length=40)
    assert re.fullmatch(r"[A-Za-z0-9_-]{1,40}", made.calls[0].id)
    assert answer.result.call_id == made.calls[0].id


def test_ids_that_differ_only_in_forbidden_characters_stay_apart():
    [made] = with_valid_tool_ids([call("a.b", "a:b")])
    assert made.calls[0].id != made.calls[1].id


def test_a_result_answers_the_latest_call_with_its_id():
    first, _, second, answer = with_valid_tool_ids([call("c"), result("c"), call("c"), result("c")])
    assert first.calls[0].id != second.calls[0].id == answer.result.call_id


def test_a_tools_name_is_made_valid_too():
    [made] = with_valid_tool_ids([call("c", name="mcp.read")])
    assert re.fullmatch(r"mcp_read_\w+", made.calls[0].name)


def test_later_messages_do_not_change_earlier_ids():
    start = [call("a.b"), result("a.b")]
    assert with_valid_tool_ids([*start, *start])[:2] == with_valid_tool_ids(start)
