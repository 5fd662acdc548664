"""OpenAI's Responses API, as Codex uses it: always streamed."""

import json
import time
from collections.abc import Generator, Iterable, Iterator

from omni_daemon.mock_model.apis.wire import (
    blocks,
    event,
    from_data_url,
    input_text,
    new_id,
    openai_error,
)
from omni_daemon.mock_model.request import Json, LimitReached, Refusal, Request
from omni_daemon.mock_model.script import TOO_LONG, Block, Call, Reply, Say, Think, arguments
from omni_protocol.messages import Attachment, Text, Thinking, ToolCall, ToolResult

ROUTE = r"/v1/responses"

# The ids of reasoning, and of the item that was made with it, start so and end alike.
_LINKED = "0" * 8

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
            case "function_call_output" if "call_id" not in item:
                request.instruct(item["output"])  # Codex states a goal so.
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


def link_of(item: Json) -> str | None:
    """Returns what an item's id shares with that of its reasoning, if this server made both."""
    link = str(item.get("id")).partition("_")[2]
    return link if link.startswith(_LINKED) and link.strip("0") else None


def answer(request: Request, reply: Reply) -> Iterator[str]:
    response = {"id": new_id("resp"), "object": "response", "model": request.model}
    yield _event("created", response={**response, "status": "in_progress"})
    output: list[Json] = []
    for index, block in enumerate(reply.blocks):
        link = link_of(output[-1]) if output and output[-1]["type"] == "reasoning" else None
        item = yield from _item(request, index, block, link)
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


def _item(
    request: Request, index: int, block: Block, link: str | None
) -> Generator[str, None, Json]:
    """Streams one item, and returns it whole."""
    item: Json

    def own_id(prefix: str) -> str:
        return f"{prefix}_{link}" if link else new_id(prefix)

    def added(**empty: object) -> str:
        return _event("output_item.added", output_index=index, item=item | empty)

    def inside(kind: str, **fields: object) -> str:
        return _event(kind, item_id=item["id"], output_index=index, **fields)

    match block:
        case Say(deltas):
            item = {"type": "message", "id": own_id("msg"), "role": "assistant"}
            yield added(content=[])
            said = []
            for delta in deltas:
                said.append(delta)
                yield inside("output_text.delta", content_index=0, delta=delta)
            return item | {"content": [{"type": "output_text", "text": "".join(said)}]}
        case Think(text):
            item = {"type": "reasoning", "id": f"rs_{link or _LINKED + new_id('')[-16:]}"}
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
            item = {"type": kind, "id": own_id(prefix), "call_id": new_id("call"), "name": name}
            if namespace:
                item["namespace"] = namespace
            yield added(**{field: ""})
            return item | {field: input_text(block)}


def refuse(request: Request, refusal: Refusal) -> Json | Iterator[str]:
    error = openai_error(refusal)
    if isinstance(refusal, LimitReached):
        limit = {"used-percent": 100, "window-minutes": 300, "reset-at": refusal.resets_at}
        for name, value in limit.items():
            request.answer_headers[f"x-codex-primary-{name}"] = str(value)
        error = {
            "type": "usage_limit_reached",
            "message": refusal.message,
            "plan_type": "plus",
            "resets_at": refusal.resets_at,
            "resets_in_seconds": round(refusal.resets_at - time.time()),
        }
    if refusal.code != TOO_LONG:
        return {"error": error}
    error["message"] = (
        "Your input exceeds the context window of this model. Please adjust your input and try "
        "again."
    )
    failed = {"id": new_id("resp"), "status": "failed", "error": error}
    return iter([_event("failed", response=failed)])
