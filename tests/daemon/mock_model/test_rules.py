"""Each rule of the real APIs, shown refusing a request."""

import json
import time
from base64 import b64encode
from io import BytesIO
from urllib.request import urlopen

import pytest
from PIL import Image

from omni_daemon.mock_model import CHAT_SERVERS, THOUGHT, sign
from omni_daemon.mock_model.tokens import text_tokens
from tests.support.api_requests import call, every_api, picture, post, result, thinking, user

HI = user("anthropic", "hi")
REPLY = {"role": "assistant", "content": "hello"}
SYSTEM = {"role": "system", "content": "Be brief."}


def image(width=1, height=1, form="PNG"):
    Image.new("1", (width, height)).save(file := BytesIO(), form)
    return b64encode(file.getvalue()).decode()


def pdf(pages, extra=b""):
    data = b64encode(b"%PDF-1.4" + b"<</Type /Page>>" * pages + extra).decode()
    source = {"type": "base64", "media_type": "application/pdf", "data": data}
    return {"role": "user", "content": [{"type": "document", "source": source}]}


def failed(content):
    block = {"type": "tool_result", "tool_use_id": "c1", "is_error": True, "content": content}
    return [HI, call("anthropic"), {"role": "user", "content": [block]}]


def exchange(api, id="c1"):
    return [user(api, "hi"), call(api, id), result(api, id)]


def refusal(server, api, turns, **fields):
    post(server, api, turns, **fields).read()
    return server.last.refusal or ""


def events(response):
    return [json.loads(line[6:]) for line in response if line.startswith(b"data: {")]


@pytest.mark.parametrize(
    ("words", "turns"),
    [
        ("must be non-empty", [user("anthropic", "")]),
        ("non-whitespace", [user("anthropic", " \n")]),
        ("prefill", [HI, REPLY]),
        ("ids must be unique", exchange("anthropic") * 2),
        ("cannot be empty if `is_error`", failed("")),
        ("must be type `text` if `is_error`", failed(picture("anthropic")["content"])),
        ("8000 pixels", [picture("anthropic", image(8001))]),
        ("many-image requests", [picture("anthropic", image(2001))] * 21),
        ("appears to be a image/png", [picture("anthropic", image(), "image/jpeg")]),
        ("Input should be", [picture("anthropic", label="image/tiff")]),
        ("exceeds 5 MB", [picture("anthropic", "A" * 5_300_000)]),
        ("601 images > 600", [picture("anthropic")] * 601),
        ("600 PDF pages", [pdf(301), pdf(300)]),
        ("password protected", [pdf(1, b"/Encrypt")]),
        ("must follow a 'user'", [HI, REPLY, SYSTEM]),
        ("must precede an 'assistant'", [HI, SYSTEM, HI]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_anthropic_refuses(model, words, turns):
    assert words in refusal(model, "anthropic", turns)
    assert model.last.status == 400


def test_anthropic_takes_images_at_its_limits(model):
    assert not refusal(model, "anthropic", [picture("anthropic", image(8000))] * 20)
    assert not refusal(model, "anthropic", [picture("anthropic", image(2000))] * 21)


def test_anthropic_refuses_a_long_tool_name(model):
    assert "128 characters" in refusal(model, "anthropic", [HI], tools=[{"name": "t" * 129}])


def test_a_model_with_a_small_window_takes_fewer_pages(model):
    post(model, "anthropic", [pdf(101)], "claude-haiku-4-5-20251001").read()
    assert "100 PDF pages" in model.last.refusal


@pytest.fixture
def thought_thrice(model):
    turns = []
    for _ in range(3):
        turns.append(user("anthropic", "THINK"))
        reply = json.load(post(model, "anthropic", turns, stream=False))
        turns.append({"role": "assistant", "content": reply["content"]})
    return [*turns, HI]


@pytest.mark.parametrize("change", [{"system": "New."}, {"tools": [{"name": "new"}]}])
def test_thinking_is_bound_to_the_system_prompt_and_tools(model, thought_thrice, change):
    assert "different conversation" in refusal(model, "anthropic", thought_thrice, **change)


def test_thinking_is_bound_to_earlier_messages(model, thought_thrice):
    assert "different conversation" in refusal(model, "anthropic", [HI, *thought_thrice[1:]])


def test_thinking_is_bound_to_earlier_changes_of_effort(model, thought_thrice):
    effort = {"role": "system", "content": [], "output_config": {"effort": "low"}}
    assert "different conversation" in refusal(model, "anthropic", [effort, *thought_thrice])
    assert not refusal(model, "anthropic", [*thought_thrice, effort])


@pytest.mark.parametrize(("place", "is_refused"), [(1, False), (3, True), (5, False)])
def test_thinking_may_be_left_out_only_at_either_end(model, thought_thrice, place, is_refused):
    del thought_thrice[place]["content"][0]
    assert bool(refusal(model, "anthropic", thought_thrice)) == is_refused


def test_cache_marks_are_no_part_of_the_prefix(model, thought_thrice):
    marked = {"type": "text", "text": "THINK", "cache_control": {"type": "ephemeral"}}
    assert not refusal(model, "anthropic", [user("anthropic", [marked]), *thought_thrice[1:]])


def test_an_older_model_checks_no_prefix(model, thought_thrice):
    assert post(model, "anthropic", thought_thrice, "claude-opus-4-8", system="New.").status == 200


REASONING = thinking("responses", sign("responses", THOUGHT))


@pytest.mark.parametrize(
    ("words", "item"),
    [
        ("not persisted", {"type": "reasoning", "id": "rs_1", "summary": []}),
        ("array too long", REASONING | {"content": [{"type": "reasoning_text", "text": "x"}]}),
        ("required following item", REASONING | {"id": "rs_1"}),
        ("letters, numbers, underscores", REPLY | {"id": "msg:1"}),
        ("string too long", REPLY | {"id": "m" * 65}),
        ("empty string", call("responses", "")),
        ("does not match pattern", call("responses") | {"name": "a.b"}),
    ],
)
def test_responses_refuses(model, words, item):
    assert words in refusal(model, "responses", [HI, item, HI])


def test_responses_wants_reasoning_and_its_reply_together(model):
    ending = events(post(model, "responses", [user("responses", "THINK")]))[-1]
    reasoning, reply = ending["response"]["output"]
    assert not refusal(model, "responses", [HI, reasoning, reply, HI])
    assert "required 'reasoning' item" in refusal(model, "responses", [HI, reply, HI])
    assert "following item" in refusal(model, "responses", [HI, reasoning, HI])


def test_gemini_wants_signatures_in_the_current_turn_only(model):
    turns = exchange("gemini")
    del turns[1]["parts"][0]["thoughtSignature"]
    assert "missing a thought_signature" in refusal(model, "gemini", turns)
    assert not refusal(model, "gemini", [*turns, user("gemini", "next")])


def test_gemini_wants_all_responses_in_one_turn(model):
    turns = [*exchange("gemini"), result("gemini", "c2")]
    turns[1]["parts"] += call("gemini", "c2")["parts"]
    assert "number of function response parts" in refusal(model, "gemini", turns)


def test_gemini_2_takes_no_media_within_a_response(model):
    turns = exchange("gemini")
    turns[2]["parts"][0]["functionResponse"]["parts"] = picture("gemini")["parts"]
    assert post(model, "gemini", turns, "gemini-3-pro").status == 200
    assert post(model, "gemini", turns, "gemini-2.5-pro").status == 400


def test_gemini_takes_no_gif(model):
    turns = [picture("gemini", image(form="GIF"), "image/gif")]
    assert refusal(model, "gemini", turns) == "Unsupported MIME type: image/gif"


@pytest.mark.parametrize(
    ("server", "words", "turns"),
    [
        ("gemma", "must alternate", [HI, HI]),
        ("gemma", "must alternate", [SYSTEM, REPLY, HI]),
        ("gemma", "must alternate", exchange("chat")),
        ("nemo", "must alternate", [*exchange("chat", "abcdefghi"), HI]),
        ("nemo", "length 9", exchange("chat")),
        ("mistral", "length of 9", exchange("chat")),
        ("mistral", "after role 'tool'", [*exchange("chat", "abcdefghi"), HI]),
        ("mistral", "Extra inputs", [HI, REPLY | {"reasoning_content": "x"}, HI]),
        ("kimi", "reasoning_content is missing", exchange("chat")),
        ("bedrock-gateway", "toolConfig", exchange("chat")),
        ("no-images", "image input is not supported", [picture("chat")]),
    ],
)
def test_a_kind_of_chat_server_refuses_what_others_take(model, server, words, turns):
    assert not refusal(model, "chat", turns)
    model.chat_server = CHAT_SERVERS[server]
    assert words in refusal(model, "chat", turns)


def test_a_template_without_tools_loses_calls(model):
    model.chat_server = CHAT_SERVERS["no-tools"]
    assert not refusal(model, "chat", exchange("chat"))
    assert [item.kind for item in model.last.items] == ["text"]


def test_ollama_cuts_without_a_word(model):
    model.chat_server = CHAT_SERVERS["ollama"]
    assert not refusal(model, "chat", [user("chat", "word " * 5000), REPLY, HI])
    assert model.last.tokens < 4096 < model.last.tokens_cut


@pytest.mark.parametrize(
    ("server", "path", "field"),
    [
        ("llama.cpp", "/v1/models", "n_ctx"),
        ("vllm", "/v1/models", "max_model_len"),
        ("openrouter", "/v1/models", "context_length"),
        ("ollama", "/api/ps", "context_length"),
    ],
)
def test_a_chat_server_tells_its_window(model, server, path, field):
    model.chat_server, model.window = CHAT_SERVERS[server], 2048
    post(model, "chat", [HI]).read()
    with urlopen(model.url + path) as answer:
        assert f'"{field}": 2048' in answer.read().decode()


def test_mistral_sends_reasoning_in_chunks(model):
    model.chat_server = CHAT_SERVERS["mistral"]
    delta = events(post(model, "chat", [user("chat", "THINK")]))[1]["choices"][0]["delta"]
    assert delta["content"][0]["thinking"] == [{"type": "text", "text": THOUGHT}]


def test_openrouter_keeps_the_cause_in_the_metadata(model):
    model.chat_server = CHAT_SERVERS["openrouter"]
    error = json.load(post(model, "chat", [user("chat", "FAIL 400 the cause")]))["error"]
    assert error["message"] == "Provider returned error"
    assert "the cause" in error["metadata"]["raw"]


@pytest.mark.parametrize(
    ("api", "words"),
    [
        ("anthropic", "prompt is too long: {} tokens > 100 maximum"),
        ("responses", "context_length_exceeded"),
        ("gemini", "({}) exceeds the maximum number of tokens allowed (100)"),
        ("chat", "is 100 tokens. However, your messages resulted in {} tokens"),
    ],
)
def test_an_overflow_is_refused_in_the_words_of_the_api(model, api, words):
    model.window = 100
    assert not refusal(model, api, [user(api, "word " * 50)])
    answer = post(model, api, [user(api, "word " * 100)]).read().decode()
    assert words.format(model.last.tokens) in answer


def test_a_large_body_is_refused(model):
    model.max_bytes = 10
    assert post(model, "anthropic", [HI]).status == 413


def test_a_listing_is_denser_than_prose():
    prose = "The daemon keeps each conversation, and starts an engine when one is needed.\n"
    listing = "-rw-r--r-- 1 root root 48378 Jan  2 12:36 compacted.jsonl\n"
    assert 2.5 < len(prose) / text_tokens("anthropic", prose) < 3
    assert 1.5 < len(listing) / text_tokens("anthropic", listing) < 2


@every_api
def test_an_image_counts_by_its_pixels(model, api):
    post(model, api, [picture(api, image(640, 640))]).read()
    assert 400 <= model.last.tokens < 800


@pytest.mark.parametrize(
    ("api", "words"),
    [
        ("anthropic", "anthropic-ratelimit-unified-reset: {}"),
        ("responses", '"resets_at": {}'),
        ("gemini", '"retryDelay": "'),
        ("chat", "retry-after: "),
    ],
)
def test_a_limit_tells_when_it_resets(model, api, words):
    model.limit_next(resets_at := int(time.time()) + 3600)
    answer = post(model, api, [user(api, "hi")])
    assert answer.status == 429
    assert words.format(resets_at) in f"{answer.headers}{answer.read().decode()}"
