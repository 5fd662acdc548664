"""OpenAI's chat completions, as opencode and the `chat` engine use them: always streamed."""

import json
import time
from collections.abc import Iterator
from itertools import count

from omni_daemon.mock_model.apis.wire import (
    blocks,
    event,
    from_data_url,
    input_text,
    new_id,
    openai_error,
    overflow,
)
from omni_daemon.mock_model.request import Json, LimitReached, Refusal, Request
from omni_daemon.mock_model.script import TOO_LONG, Call, Reply, Say, Think, arguments
from omni_protocol.messages import Attachment, Text, Thinking, ToolCall, ToolResult

ROUTE = r"/v1/chat/completions"


def run(request: Request, command: str) -> Call:
    return Call("bash", {"command": command, "description": "Runs a command"})


def start_job(request: Request, command: str) -> Call:
    return run(request, f"({command}) >/dev/null 2>&1 &")


def write(request: Request, path: str, text: str) -> Call:
    return Call("write", {"filePath": path, "content": text})


def read(request: Request) -> None:
    body = request.body
    request.model = body["model"]
    request.tools = [tool["function"]["name"] for tool in body.get("tools", ())]
    for message in body["messages"]:
        role, content = message["role"], blocks(message.get("content"))
        if role in ("system", "developer"):
            for block in content:
                request.instruct(block["text"])
        elif role == "tool":
            request.add(role, ToolResult(message["tool_call_id"], tuple(map(_content, content))))
        else:
            if thought := message.get("reasoning_content"):
                request.add(role, Thinking(thought))
            for block in content:
                request.add(role, _content(block))
            for call in message.get("tool_calls") or ():
                name, given = call["function"]["name"], call["function"]["arguments"]
                request.add(role, ToolCall(call["id"], name, arguments(given)))
    if request.system.startswith("You are a title generator"):
        request.purpose = "side"
    elif request.system.startswith("You are a context summarization agent"):
        request.purpose = "compaction"


def _content(block: Json) -> Text | Attachment:
    match block["type"]:
        case "image_url":
            return from_data_url(block["image_url"]["url"])
        case "file":
            return from_data_url(block["file"]["file_data"])
    return Text(block["text"])


def answer(request: Request, reply: Reply) -> Iterator[str]:
    head = {"id": new_id("chatcmpl"), "object": "chat.completion.chunk", "model": request.model}

    def chunk(finish: str | None = None, **delta: object) -> str:
        return event({**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    yield chunk(role="assistant")
    numbers = count()
    for block in reply.blocks:
        match block:
            case Say(deltas) if request.chat_server.chunks and Think in map(type, reply.blocks):
                yield from (chunk(content=blocks(delta)) for delta in deltas)
            case Say(deltas):
                yield from (chunk(content=delta) for delta in deltas)
            case Think(text) if request.chat_server.chunks:
                thought = [{"type": "text", "text": text}]
                yield chunk(content=[{"type": "thinking", "thinking": thought}])
            case Think(text):
                yield chunk(reasoning_content=text)
            case Call(name):
                id = new_id("call")[-9:] if request.chat_server.short_ids else new_id("call")
                call = {"index": next(numbers), "id": id, "type": "function"}
                call["function"] = {"name": name, "arguments": input_text(block)}
                yield chunk(tool_calls=[call])
    early = {"length": "length", "refusal": "content_filter"}.get(reply.shortfall or "")
    yield chunk(early or ("tool_calls" if reply.calls_tools else "stop"))
    if request.body.get("stream_options", {}).get("include_usage"):
        usage = {
            "prompt_tokens": reply.input_tokens,
            "completion_tokens": reply.output_tokens,
            "total_tokens": reply.input_tokens + reply.output_tokens,
        }
        yield event({**head, "choices": [], "usage": usage})
    yield "data: [DONE]\n\n"


def refuse(request: Request, refusal: Refusal) -> Json:
    error = openai_error(refusal)
    if refusal.code == TOO_LONG:
        error |= _too_long(request)
    if isinstance(refusal, LimitReached):
        request.answer_headers["retry-after"] = str(max(0, round(refusal.resets_at - time.time())))
    else:
        request.answer_headers["retry-after-ms"] = "1"  # opencode's retries cannot be turned off.
    if request.chat_server.software == "openrouter":
        cause = {"raw": json.dumps({"error": error}), "provider_name": "Rehearsal"}
        error = {"message": "Provider returned error", "code": refusal.status, "metadata": cause}
    return {"error": error}


def _too_long(request: Request) -> Json:
    tokens, window = overflow(request)
    most = f"This model's maximum context length is {window} tokens."
    match request.chat_server.software:
        case "llama.cpp":
            return {
                "code": 400,
                "type": "exceed_context_size_error",
                "message": f"request ({tokens} tokens) exceeds the available context size "
                f"({window} tokens), try increasing it",
                "n_prompt_tokens": tokens,
                "n_ctx": window,
            }
        case "vllm":
            message = f"{most} However, your request has {tokens} input tokens."
            return {"code": 400, "type": "BadRequestError", "message": message}
    return {"message": f"{most} However, your messages resulted in {tokens} tokens."}
