import json
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, suppress

import h11
import pytest
import trio

from omni_daemon.engines.base import Target
from omni_daemon.engines.chat import client
from omni_daemon.engines.chat.adapter import ChatAdapter
from omni_daemon.engines.chat.context import NO_SYSTEM
from omni_daemon.engines.events import CommandRan, Delta, Ended, Noted, Said, Used
from omni_daemon.mock_model import CHAT_SERVERS, KEY, THOUGHT, flatten
from omni_daemon.system.config import EngineConfig, parse
from omni_protocol.errors import OmniError
from omni_protocol.messages import Attachment, Message, Text, Thinking, ToolCall, ToolResult
from omni_protocol.settings import Usage
from tests.support.driver import drive, launch_for, of_type

IMAGE = Attachment("image/png", "AAAA")
STREAM = "200 OK\r\nContent-Type: text/event-stream"


def config(url, **changes):
    fields = {"base_url": f"{url}/v1/", "model": "small", "api_key_env": "OPENAI_API_KEY"}
    return EngineConfig(kind="chat", **fields | changes)


def chat(sealed, url, context=(), **changes):
    return drive(ChatAdapter(), sealed, context, config=config(url), **changes)


def events(*chunks):
    return "".join(f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n" for chunk in chunks)


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


@asynccontextmanager
async def listening(handler):
    [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(trio.serve_listeners, handler, [listener])
        yield f"127.0.0.1:{listener.socket.getsockname()[1]}"
        nursery.cancel_scope.cancel()


@asynccontextmanager
async def canned(head, body, hang=False):
    """A server that gives every request the same answer. Yields its address and the requests."""
    requests = []

    async def answer(stream):
        parser = h11.Connection(h11.SERVER)
        with suppress(trio.BrokenResourceError):
            while not isinstance(event := parser.next_event(), h11.EndOfMessage):
                if event is h11.NEED_DATA:
                    parser.receive_data(await stream.receive_some())
                elif isinstance(event, h11.Request):
                    requests.append(event)
            await stream.send_all(f"HTTP/1.1 {head}\r\nConnection: close\r\n\r\n{body}".encode())
            if hang:
                await trio.sleep_forever()

    async with listening(answer) as address:
        yield f"http://{address}", requests


async def turn_against(sealed, head, body, hang=False, **changes):
    async with canned(head, body, hang) as (url, _), chat(sealed, url, **changes) as driver:
        return await driver.turn("hi")


async def test_turns_stream_and_build_on_each_other(model, sealed):
    async with chat(sealed, model.url, system="Be brief.", thinking="off", model="big") as driver:
        first = await driver.turn("THINK FAST 2")
        await driver.turn(Message("user", (IMAGE, Text("/etc is a folder"))))
    assert of_type(Delta, first) == [
        Delta("thinking", THOUGHT),
        Delta("text", "w0 "),
        Delta("text", "w1 "),
    ]
    [said] = of_type(Said, first)
    assert said.message.parts == (Thinking(THOUGHT), Text("w0 w1 "))
    assert first[-1] == Ended()
    request = model.last
    assert request.items == flatten(ChatAdapter().adapt(driver.context[:-1], Target()).messages)
    assert request.texts == ["THINK FAST 2", "w0 w1 ", "/etc is a folder"]
    assert (request.system, request.model, request.key) == ("Be brief.", "big", KEY)
    assert (request.body["reasoning_effort"], request.tools) == ("none", [])


async def test_foreign_tool_calls_arrive_as_tool_turns(model, sealed):
    long_id, output = "toolu|" + "x" * 60, "y" * 500_000
    calls = (ToolCall(long_id, "mcp.read", {"path": "é"}), ToolCall("b", "patch", "free"))
    context = [
        Message("user", (Text("look"), Text("here"))),
        Message("assistant", (Thinking("hm", "signed"), *calls, Text("wait")), engine="claude"),
        Message("tool", (ToolResult(long_id, (IMAGE,)),)),
        Message("tool", (ToolResult("b", (Text(output),)),)),
    ]
    async with chat(sealed, model.url, context) as driver:
        assert (await driver.turn("next"))[-1] == Ended()
    assert model.last.items == flatten(driver.context[:-1])
    kinds = ["text"] * 3 + ["call", "call", "result", "result", "text", "attachment", "text"]
    assert [item.kind for item in model.last.items] == kinds
    assert model.last.items[6].content == output
    assert len(ChatAdapter().adapt(context, Target()).notes) == 2
    assert ChatAdapter().adapt(context, Target()) == ChatAdapter().adapt(context, Target())


async def test_the_tables_sampling_settings_are_sent(model, sealed):
    table = config(model.url, temperature=0, max_tokens=9, extra_body={"top_k": 3})
    async with drive(ChatAdapter(), sealed, config=table) as driver:
        await driver.turn("hi")
    sent = [model.last.body.get(name) for name in ("temperature", "max_tokens", "top_k", "top_p")]
    assert sent == [0, 9, 3, None]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("[engines.claude]\ntemperature = 0", 'only kind = "chat" takes `temperature`'),
        ("[engines.chat]\ntemperature = nan", "temperature"),
        ("[engines.chat.extra_body]\nmessages = []", "may not set `messages`"),
    ],
)
def test_a_sampling_setting_that_cannot_work_is_refused(table, words):
    with pytest.raises(ValueError, match=words):
        parse(table)


@pytest.mark.parametrize(
    ("url", "pages"), [("https://openrouter.ai/api", 100), ("http://127.0.0.1:11434", 0)]
)
def test_a_pdf_goes_as_a_file_only_where_that_is_known_to_work(url, pages):
    assert ChatAdapter().attachment_limits(Target(config=config(url))).pdf_pages == pages


async def test_a_server_that_refuses_to_count_is_not_asked_to(model, sealed):
    model.fail_next(422, "stream_options: Extra inputs are not permitted")
    async with chat(sealed, model.url) as driver:
        assert (await driver.turn("hi"))[-1] == Ended()
    assert "stream_options" not in model.last.body


async def test_instructions_go_in_the_first_message_if_there_is_no_system_role(model, sealed):
    async with chat(sealed, model.url, system="Be brief.") as driver:
        driver.engine.repairs = frozenset({NO_SYSTEM})
        await driver.turn("hi")
    assert model.last.body["messages"] == [{"role": "user", "content": "Be brief.\n\nhi"}]


@pytest.mark.parametrize("server", ["llama.cpp", "vllm", "ollama", "openrouter"])
async def test_the_window_comes_from_the_server(model, sealed, server):
    model.chat_server, model.window = CHAT_SERVERS[server], 7000
    async with chat(sealed, model.url) as driver:
        await driver.turn("The scripted Ollama knows it only once the model has run.")
        assert (await driver.engine.window()).tokens == 7000


async def test_an_interrupt_leaves_only_deltas(model, sealed):
    async with chat(sealed, model.url) as driver:
        await driver.send("HANG")
        await driver.until(Delta)
        rest = await driver.interrupt()
    assert rest[-1] == Ended()
    assert not of_type(Said, driver.events)


async def test_compact_never_reaches_the_model_unless_it_is_data(model, sealed):
    async with chat(sealed, model.url) as driver:
        ran, ended = await driver.turn("/compact keep the plan")
        await driver.turn(Message("user", (Text("/compact"),), literal=True))
    assert (ran, ended.problem.kind) == (CommandRan(), "unsupported")
    assert [request.texts for request in model.requests] == [["/compact"]]


async def test_a_server_that_drops_history_is_noticed_once(model, sealed):
    async with chat(sealed, model.url, [Message("user", (Text("word " * 20_000),))]) as driver:
        assert not of_type(Noted, await driver.turn("USAGE 20000"))
        [note] = of_type(Noted, await driver.turn("USAGE 4096") + await driver.turn("USAGE 4096"))
    assert "context_tokens" in note.text


async def test_a_routers_stream_gives_the_real_model_and_the_cost(sealed):
    usage = {"prompt_tokens": 7, "completion_tokens": 3, "cost": 0.25}
    body = ": PROCESSING\n\n" + events(
        delta(reasoning="hm", content=None),
        delta("length", content="a\u2028b") | {"model": "vendor/real"},
        {"choices": [], "usage": usage},
    )
    *_, used, said, noted, ended = await turn_against(sealed, STREAM, body)
    assert used == Used(Usage(7, 3, 0.25), context_tokens=7, charges=used.charges)
    assert said.message.parts == (Thinking("hm"), Text("a\u2028b"))
    cut_short = Ended(shortfall="The reply was cut short by the server's limit on tokens.")
    assert (said.message.model, ended) == ("vendor/real", cut_short)
    assert "cut short" in noted.text


async def test_a_server_that_does_not_stream_still_answers(sealed):
    body = json.dumps({"choices": [{"message": {"content": "whole"}}]})
    *_, said, ended = await turn_against(sealed, "200 OK", body)
    assert (said.message.text, ended) == ("whole", Ended())


def error(message, **fields):
    return json.dumps({"error": {"message": message, **fields}})


def routed(raw):
    return error("Provider returned error", code=400, metadata={"raw": raw})


HALF = events(delta(content="half"))
FAILURES = [
    ("401 No", error(f"Incorrect key {KEY}"), "not_logged_in", "$OPENAI_API_KEY"),
    ("404 No", error("model 'small' not found"), "unknown_model", "`model`"),
    ("400 No", error("small is not a valid model ID"), "unknown_model", "`model`"),
    ("404 No", "404 page not found", "config", "base_url"),
    ("307 Moved\r\nLocation: /elsewhere", "", "config", "base_url"),
    ("429 No", error("slow down"), "rate_limit", "slow down"),
    ("400 No", error("too much", code="context_length_exceeded"), "context_too_long", "too much"),
    ("400 No", error("exceeds the available context size"), "context_too_long", "context size"),
    ("400 No", routed(error("no credit", code="insufficient_quota")), "rate_limit", "no credit"),
    ("400 No", routed("prompt is too long: 9 tokens"), "context_too_long", "9 tokens"),
    ("500 No", error("x" * 600 + "Jinja Exception: must alternate"), "shape_refused", "alternate"),
    (
        "400 No",
        error("thinking is enabled but reasoning_content is missing"),
        "shape_refused",
        "is",
    ),
    ("500 No", error("image input is not supported"), "attachment_refused", "image input"),
    ("400 No", error("small does not support thinking"), "unsupported", "level high"),
    ("502 No", "<html>" + "x" * 9000, "provider", "502"),
    ("200 OK", "<html>", "provider", "not a chat completion"),
    (STREAM, HALF, "provider", "broke off"),
    (STREAM + "\r\nContent-Length: 999", HALF, "provider", "broke off"),
    (STREAM, HALF + f"data: {error('busy', code=429)}\n\n", "rate_limit", "busy"),
    (STREAM, HALF + 'event: error\ndata: {"message": "oops"}\n\n', "provider", "oops"),
    (STREAM, HALF + "data: {nonsense\n\n", "provider", "not a chat completion"),
    (STREAM, "data: [DONE]\n\n", "provider", "empty"),
    (STREAM, events(delta("tool_calls", tool_calls=[{}])), "provider", "call a tool"),
]


@pytest.mark.parametrize(("head", "body", "kind", "words"), FAILURES, ids=range(len(FAILURES)))
async def test_a_failure_names_its_cause(sealed, head, body, kind, words):
    seen = await turn_against(sealed, head, body, thinking="high")
    problem = seen[-1].problem
    assert problem.kind == kind
    assert words in f"{problem.message} {problem.hint}"
    assert KEY not in problem.message
    assert len(problem.message) < 600
    assert not of_type(Said, seen)


async def test_a_stalled_stream_ends_the_turn(sealed, monkeypatch):
    monkeypatch.setattr(client, "SILENCE_SECONDS", 0.2)
    seen = await turn_against(sealed, STREAM, HALF, hang=True)
    assert "stopped answering" in seen[-1].problem.message


async def test_an_unreachable_server_is_named_without_its_password(sealed):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        async with chat(sealed, f"http://me:secret@{address}") as driver:
            [ended] = await driver.turn("hi")
    assert ended.problem.message.startswith(f"Cannot reach chat at {address}")
    assert "secret" not in repr(ended)


async def test_a_failed_handshake_is_told_from_a_missing_server(sealed):
    async def not_tls(stream):
        await stream.send_all(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        await trio.sleep_forever()

    async with listening(not_tls) as address, chat(sealed, f"https://{address}") as driver:
        [ended] = await driver.turn("hi")
    assert "TLS failed" in ended.problem.message


@pytest.mark.parametrize(
    ("changes", "kind", "words"),
    [
        ({"base_url": None}, "config", "no `base_url`"),
        ({"base_url": "localhost:11434"}, "config", "not an http"),
        ({"model": None}, "config", "no model"),
        ({"api_key_env": "ONLY_THE_DAEMONS"}, "not_logged_in", "is not set"),
        ({"api_key_env": "sk-secret"}, "config", "not the name of a variable"),
    ],
)
async def test_a_bad_setting_stops_the_start(model, sealed, monkeypatch, changes, kind, words):
    monkeypatch.setenv("ONLY_THE_DAEMONS", KEY)
    with pytest.raises(OmniError, match=words) as caught:
        async with drive(ChatAdapter(), sealed, config=config(model.url, **changes)):
            pass
    assert caught.value.problem.kind == kind
    assert "secret" not in repr(caught.value.problem)


async def test_only_the_senders_proxy_is_used_and_never_for_this_machine(sealed, monkeypatch):
    # The test's own server stands in for a remote one.
    answer = events(delta("stop", content="ok"))
    async with canned(STREAM, answer) as (url, direct), canned(STREAM, answer) as (proxy, proxied):

        async def route(**env):
            async with chat(sealed, url, env=sealed.env | env) as driver:
                assert (await driver.turn("hi"))[-1] == Ended()
            return len(direct), len(proxied)

        assert await route(HTTP_PROXY=proxy) == (1, 0)
        monkeypatch.setattr(client, "_is_local", lambda host: False)
        monkeypatch.setenv("HTTP_PROXY", proxy)
        assert await route() == (2, 0)
        assert await route(HTTP_PROXY=proxy) == (2, 1)
        assert await route(http_proxy=proxy, NO_PROXY="127.0.0.1") == (3, 1)


@pytest.mark.parametrize(
    ("head", "body", "logged_in", "fix"),
    [
        ("200 OK", '{"data": [{"id": "small:latest"}]}', None, None),
        ("200 OK", '{"data": [{"id": "other"}]}', None, "It lists: other"),
        ("401 No", error("bad key"), False, "$OPENAI_API_KEY"),
    ],
)
async def test_health_asks_only_for_the_models(sealed, head, body, logged_in, fix):
    async with canned(head, body) as (url, requests):
        health = await ChatAdapter().health(launch_for(ChatAdapter(), sealed, config=config(url)))
    assert [request.target for request in requests] == [b"/v1/models"]
    assert health.logged_in is logged_in
    assert fix in health.fix if fix else health.fix is None


def test_the_http_library_is_loaded_only_when_used():
    code = "import sys, omni_daemon.engines.chat.adapter; assert 'httpx2' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, env={})
