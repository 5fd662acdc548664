"""OpenAI's chat completions, as opencode and the `chat` engine use them: always streamed."""

from collections.abc import Iterator
from itertools import count

from omni_daemon.mock_model.apis.wire import (
    blocks,
    check_openai_calls,
    event,
    from_data_url,
    input_text,
    new_id,
    openai_error,
)
from omni_daemon.mock_model.request import Json, Refusal, Request
from omni_daemon.mock_model.script import Call, Reply, Say, Think, arguments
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


def check(request: Request) -> None:
    check_openai_calls(request, id_length=40)


def answer(request: Request, reply: Reply) -> Iterator[str]:
    head = {"id": new_id("chatcmpl"), "object": "chat.completion.chunk", "model": request.model}

    def chunk(finish: str | None = None, **delta: object) -> str:
        return event({**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    yield chunk(role="assistant")
    numbers = count()
    for block in reply.blocks:
        match block:
            case Say(deltas):
                yield from (chunk(content=delta) for delta in deltas)
            case Think(text):
                yield chunk(reasoning_content=text)
            case Call(name):
                call = {"index": next(numbers), "id": new_id("call"), "type": "function"}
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


def refuse(refusal: Refusal) -> Json:
    return {"error": openai_error(refusal)}
