"""Requests to the scripted model, written by hand in the form of each API."""

import json
from http.client import HTTPConnection

import pytest

from omni_daemon.mock_model import KEY, THOUGHT, sign

PATHS = {
    "anthropic": "/v1/messages?beta=true",
    "responses": "/v1/responses",
    "gemini": "/v1beta/models/{model}:streamGenerateContent?alt=sse",
    "chat": "/v1/chat/completions",
}
MODELS = {"anthropic": "claude-x", "responses": "gpt-x", "gemini": "gemini-x", "chat": "x"}
FIELDS = {"anthropic": "messages", "responses": "input", "gemini": "contents", "chat": "messages"}
every_api = pytest.mark.parametrize("api", PATHS)


def post(server, api, turns, model=None, key=KEY, **fields):
    model = model or MODELS[api]
    body = {"model": model, "stream": True, FIELDS[api]: turns, **fields}
    connection = HTTPConnection(server.url.removeprefix("http://"))
    headers = {"authorization": f"Bearer {key}", "connection": "close"}
    connection.request("POST", PATHS[api].format(model=model), json.dumps(body), headers)
    return connection.getresponse()


def user(api, text):
    if api == "gemini":
        return {"role": "user", "parts": [{"text": text}]}
    return {"role": "user", "content": text}


def picture(api, data="AAAA", label="image/png"):
    url = f"data:{label};base64,{data}"
    source = {"type": "base64", "media_type": label, "data": data}
    if api == "gemini":
        return {"parts": [{"inlineData": {"mimeType": label, "data": data}}]}
    block = {
        "anthropic": {"type": "image", "source": source},
        "responses": {"type": "input_image", "image_url": url},
        "chat": {"type": "image_url", "image_url": {"url": url}},
    }[api]
    return {"role": "user", "content": [block]}


def call(api, id="c1"):
    given = {"b": 1, "a": "é"}
    function = {"name": "look", "arguments": json.dumps(given)}
    return {
        "anthropic": {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": id, "name": "look", "input": given}],
        },
        "responses": {"type": "function_call", "call_id": id, **function},
        "gemini": {
            "role": "model",
            "parts": [
                {
                    "functionCall": {"id": id, "name": "look", "args": given},
                    "thoughtSignature": sign(api, ""),
                }
            ],
        },
        "chat": {"role": "assistant", "tool_calls": [{"id": id, "function": function}]},
    }[api]


def result(api, id="c1"):
    response = {"id": id, "name": "look", "response": {"output": "seen"}}
    return {
        "anthropic": {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": id, "content": "seen"}],
        },
        "responses": {"type": "function_call_output", "call_id": id, "output": "seen"},
        "gemini": {"role": "user", "parts": [{"functionResponse": response}]},
        "chat": {"role": "tool", "tool_call_id": id, "content": "seen"},
    }[api]


def thinking(api, signature):
    if api == "responses":
        return {"type": "reasoning", "summary": [{"text": THOUGHT}], "encrypted_content": signature}
    block = {"type": "thinking", "thinking": THOUGHT, "signature": signature}
    return {"role": "assistant", "content": [block]}
