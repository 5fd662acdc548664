"""OpenAI's Responses API, as Codex uses it: always streamed."""

import json
from collections.abc import Generator, Iterable, Iterator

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
from omni_daemon.mock_model.script import TOO_LONG, Block, Call, Reply, Say, Think, arguments
from omni_protocol.messages import Attachment, Text, Thinking, ToolCall, ToolResult

ROUTE = r"/v1/responses"

# What Codex says in the user's name.
_ADDED = (
    "<environment_context>",
    "# AGENTS.md instructions",
    "<turn_aborted>",
    "<image name=",
    "</image>",
)


def _in_code_mode(request: Request) -> bool:
    """Most models get a single tool, `exec`, whose JavaScript calls the others."""
    return "exec" in request.tools and "exec_command" not in request.tools


def run(request: Request, command: str) -> Call:
    return _exec(request, {"cmd": command})


def start_job(request: Request, command: str) -> Call:
    return _exec(request, {"cmd": command, "yield_time_ms": 250})


def _exec(request: Request, call: Json) -> Call:
    if _in_code_mode(request):
        return Call("exec", f"text((await tools.exec_command({json.dumps(call)})).output)")
    return Call("exec_command", call)


def write(request: Request, path: str, text: str) -> Call:
    patch = f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch\n"
    if _in_code_mode(request):
        return Call("exec", f"text(await tools.apply_patch({json.dumps(patch)}))")
    return Call("apply_patch", patch)


def read(request: Request) -> None:
    body = request.body
    request.model = body["model"]
    request.tools = list(_tool_names([body, *body["input"]]))
    request.instruct(body.get("instructions") or "")
    for item in body["input"]:
        match item.get("type", "message"):
            case "message" if item["role"] in ("system", "developer"):
                for block in blocks(item["content"]):
                    request.instruct(block.get("text", ""))
            case "message":
                for block in blocks(item["content"]):
                    if not (item["role"] == "user" and block.get("text", "").startswith(_ADDED)):
                        request.add(item["role"], _content(block))
            case "reasoning":
                thought = "\n\n".join(part["text"] for part in item["summary"])
                request.add("assistant", Thinking(thought, item.get("encrypted_content")))
            case "function_call" | "custom_tool_call":
                given = item["input"] if "input" in item else arguments(item["arguments"])
                request.add("assistant", ToolCall(item["call_id"], item["name"], given))
            case "function_call_output" | "custom_tool_call_output":
                content = tuple(map(_content, blocks(item["output"])))
                request.add("tool", ToolResult(item["call_id"], content))
    if request.texts and "CONTEXT CHECKPOINT COMPACTION" in request.texts[-1]:
        request.purpose = "compaction"
    elif request.texts and request.texts[0].startswith("Generate a concise, single-line task"):
        request.purpose = "side"


def _tool_names(holders: Iterable[Json]) -> Iterator[str]:
    for holder in holders:
        tools = holder.get("tools") or ()
        yield from (tool.get("name", tool["type"]) for tool in tools)
        yield from _tool_names(tools)


def _content(block: Json) -> Text | Attachment:
    if url := block.get("image_url") or block.get("file_data"):
        return from_data_url(url)
    return Text(block.get("text", ""))


def check(request: Request) -> None:
    check_openai_calls(request, id_length=64)
    for item in request.items:
        if item.kind == "thinking" and item.id != request.signature(item.content):
            message = "The encrypted content could not be verified."
            raise Refusal(400, message, "invalid_encrypted_content")


def answer(request: Request, reply: Reply) -> Iterator[str]:
    response = {"id": new_id("resp"), "object": "response", "model": request.model}
    yield _event("created", response={**response, "status": "in_progress"})
    output = []
    for index, block in enumerate(reply.blocks):
        item = yield from _item(request, index, block)
        output.append(item)
        yield _event("output_item.done", output_index=index, item=item)
    usage = {
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
    }
    early = {"length": "max_output_tokens", "refusal": "content_filter"}.get(reply.shortfall or "")
    status = "incomplete" if early else "completed"
    details = {"incomplete_details": {"reason": early}} if early else {}
    ending = {"status": status, "output": output, "usage": usage, **details}
    yield _event(status, response=response | ending)


def _event(kind: str, **fields: object) -> str:
    return event({"type": f"response.{kind}", **fields})


def _item(request: Request, index: int, block: Block) -> Generator[str, None, Json]:
    """Streams one item, and returns it whole."""
    item: Json

    def added(**empty: object) -> str:
        return _event("output_item.added", output_index=index, item=item | empty)

    def inside(kind: str, **fields: object) -> str:
        return _event(kind, item_id=item["id"], output_index=index, **fields)

    match block:
        case Say(deltas):
            item = {"type": "message", "id": new_id("msg"), "role": "assistant"}
            yield added(content=[])
            said = []
            for delta in deltas:
                said.append(delta)
                yield inside("output_text.delta", content_index=0, delta=delta)
            return item | {"content": [{"type": "output_text", "text": "".join(said)}]}
        case Think(text):
            item = {"type": "reasoning", "id": new_id("rs")}
            part = {"type": "summary_text", "text": text}
            yield added(summary=[])
            yield inside("reasoning_summary_part.added", summary_index=0, part=part | {"text": ""})
            yield inside("reasoning_summary_text.delta", summary_index=0, delta=text)
            yield inside("reasoning_summary_text.done", summary_index=0, text=text)
            return item | {"summary": [part], "encrypted_content": request.signature(text)}
        case Call(name, given):
            kind, prefix, field = (
                ("custom_tool_call", "ctc", "input")
                if isinstance(given, str)
                else ("function_call", "fc", "arguments")
            )
            namespace, _, name = name.rpartition(".")
            item = {"type": kind, "id": new_id(prefix), "call_id": new_id("call"), "name": name}
            if namespace:
                item["namespace"] = namespace
            yield added(**{field: ""})
            return item | {field: input_text(block)}


def refuse(refusal: Refusal) -> Json | Iterator[str]:
    error = openai_error(refusal)
    if refusal.code != TOO_LONG:
        return {"error": error}
    failed = {"id": new_id("resp"), "status": "failed", "error": error}
    return iter([_event("failed", response=failed)])
