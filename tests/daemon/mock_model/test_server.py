import json

import pytest

from omni_daemon.mock_model import KEY, SUMMARY, THOUGHT, Item, flatten, sign
from omni_protocol.messages import Attachment, Message, Text, ToolCall, ToolResult
from tests.support.api_requests import (
    MODELS,
    call,
    every_api,
    picture,
    post,
    result,
    thinking,
    user,
)
from tests.support.model import ControlledModel


def said(response):
    """The text of a chat stream."""
    events = (json.loads(line[6:]) for line in response if line.startswith(b"data: {"))
    return "".join(event["choices"][0]["delta"].get("content", "") for event in events)


def read_deltas(response):
    while b"w2 " not in (line := response.readline()):
        assert line


@every_api
def test_every_api_gives_the_same_items_as_omni_messages(model, api):
    response = post(model, api, [user(api, "hi"), picture(api), call(api), result(api)])

    assert response.status == 200
    assert b"seen" in response.read()
    assert model.last.items == flatten(
        [
            Message("user", (Text("hi"), Attachment("image/png", "AAAA"))),
            Message("assistant", (ToolCall("c1", "look", {"a": "é", "b": 1}),)),
            Message("tool", (ToolResult("c1", (Text("seen"),)),)),
        ]
    )
    assert [item.kind for item in model.last.items] == ["text", "attachment", "call", "result"]
    assert (model.last.api, model.last.model, model.last.key) == (api, MODELS[api], KEY)


@pytest.mark.parametrize(
    ("api", "added"),
    [
        ("anthropic", "<system-reminder>\nthe date\n</system-reminder>"),
        ("responses", "<environment_context>the date</environment_context>"),
        ("gemini", "<session_context>the date</session_context>"),
    ],
)
def test_an_engines_own_context_is_left_out_of_the_items(model, api, added):
    post(model, api, [user(api, added), user(api, "hi")]).read()

    assert model.last.items == [Item("user", "text", "hi")]
    assert b"the date" in model.last.raw


@every_api
def test_calls_and_results_must_pair_up(model, api):
    hi = user(api, "hi")
    for turns in (
        [hi, call(api)],
        [hi, result(api)],
        [hi, call(api), hi, result(api)],
        [hi, call(api), result(api, "c2")],
        [hi, call(api), result(api), result(api)],
    ):
        assert post(model, api, turns).status == 400, turns


@pytest.mark.parametrize(
    ("api", "id"), [("anthropic", "a:1.b"), ("responses", "c" * 65), ("chat", "c" * 41)]
)
def test_bad_tool_ids_are_refused(model, api, id):
    assert post(model, api, [user(api, "hi"), call(api, id), result(api, id)]).status == 400


@pytest.mark.parametrize("api", ["anthropic", "gemini"])
def test_empty_text_is_refused(model, api):
    assert post(model, api, [user(api, ""), user(api, "hi")]).status == 400


@pytest.mark.parametrize("api", ["anthropic", "responses"])
def test_thinking_needs_the_signature_of_this_provider_and_login(model, api):
    def status(signature, key=KEY):
        turns = [user(api, "a"), thinking(api, signature), user(api, "b")]
        return post(model, api, turns, key=key).status

    assert sign(api, THOUGHT).encode() in post(model, api, [user(api, "THINK")]).read()
    assert status(sign(api, THOUGHT)) == 200
    assert status(sign(api, THOUGHT), key="another") == 400
    assert [status(each) for each in ("", "forged", sign("gemini", THOUGHT))] == [400] * 3


@every_api
def test_failures_have_their_status(model, api):
    hi = [user(api, "hi")]
    assert post(model, api, hi, model="no-such-model").status == 404
    assert post(model, api, [{"role": "user", "content": 5}]).status == 400
    assert post(model, api, hi, key="").status == (200 if api == "chat" else 401)
    response = post(model, api, [user(api, "FAIL 429 slow down")])
    assert (response.status, json.load(response)["error"]["message"]) == (429, "slow down")


def test_the_last_line_picks_the_reply(model):
    def reply(text, *later):
        return said(post(model, "chat", [user("chat", text), *later]))

    exchange = call("chat"), result("chat")
    assert reply("FAST 3\nhello") == "echo: hello"
    assert reply("hello\nFAST 3") == "w0 w1 w2 "
    assert reply("SLOW 2 ;; and") == "w0 w1 echo: and"
    assert reply("RUN ls", *exchange) == "result: seen"
    assert reply("RUN ls THEN FAST 1", *exchange) == "w0 "
    assert reply("RUN ls", *exchange, user("chat", "stop")) == "echo: stop"
    assert b'"input_tokens": 77' in post(model, "anthropic", [user("chat", "USAGE 77")]).read()


def test_failures_can_be_ordered_ahead_and_spare_other_requests(model):
    hi = [user("anthropic", "hi")]
    model.fail_next(529, times=2)

    assert post(model, "anthropic", hi, max_tokens=1).status == 200
    compacted = post(model, "anthropic", [user("anthropic", "Write a <summary> block.")])
    assert SUMMARY.encode() in compacted.read()
    assert [post(model, "anthropic", hi).status for _ in range(3)] == [529, 529, 200]
    assert [request.status for request in model.requests] == [529, 529, 200]
    assert [request.purpose for request in model.everything[:2]] == ["side", "compaction"]

    model.fail_next(500, times=9)
    model.recover()
    assert post(model, "anthropic", hi).status == 200


async def test_a_hanging_reply_ends_when_released(model):
    with pytest.raises(TimeoutError):
        await model.arrival(0, timeout=0)
    response = post(model, "chat", [user("chat", "HANG")])
    assert (await model.arrival(0)).texts == ["HANG"]
    read_deltas(response)

    model.release()
    assert said(response) == "released"


def test_leaving_the_server_cuts_off_a_hanging_reply():
    with ControlledModel() as server:
        response = post(server, "chat", [user("chat", "HANG")])
        read_deltas(response)
    assert b"released" not in response.fp.read()
