"""Anthropic's Messages API, as Claude Code and pi use it."""

import re
from collections.abc import Iterable, Iterator

from omni_daemon.mock_model.apis.binding import bound_signature
from omni_daemon.mock_model.apis.wire import blocks, event, input_text, new_id, overflow
from omni_daemon.mock_model.request import Json, LimitReached, Refusal, Request
from omni_daemon.mock_model.script import NOTIFICATION, TOO_LONG, Block, Call, Reply, Say, Think
from omni_protocol.messages import Attachment, Text, Thinking, ToolCall, ToolResult

ROUTE = r"/v1/messages(/count_tokens)?"

_ADDED = re.compile(r"\[Image: source: .*\]\s*")
# Claude Code puts these words around a message that was sent during a turn.
_STEER = re.compile(
    r"(?:<system-reminder>\n)?The user sent a new message while you were working:\n(.*?)"
    r"\n\nThis is how Claude Code surfaces [^\n]*(?:\n</system-reminder>)?",
    re.DOTALL,
)
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def _is_from_pi(request: Request) -> bool:
    """Claude Code's tools have capitals."""
    return "read" in request.tools


def run(request: Request, command: str) -> Call:
    return Call("bash" if _is_from_pi(request) else "Bash", {"command": command})


def start_job(request: Request, command: str) -> Call:
    if _is_from_pi(request):
        return run(request, f"({command}) >/dev/null 2>&1 &")
    return Call("Bash", {"command": command, "run_in_background": True})


def write(request: Request, path: str, text: str) -> Call:
    if _is_from_pi(request):
        return Call("write", {"path": path, "content": text})
    return Call("Write", {"file_path": path, "content": text})


def read(request: Request) -> None:
    body = request.body
    request.model = body["model"]
    request.tools = [tool["name"] for tool in body.get("tools", ())]
    for block in blocks(body.get("system")):
        request.instruct(block["text"])
    for message in body["messages"]:
        role = message["role"]
        for block in blocks(message["content"]):
            match block["type"]:
                case "text" if role == "user" and _STEER.match(block["text"]):
                    for steer in _STEER.findall(block["text"]):
                        request.add("user", Text(steer))
                case "text" if role == "system":
                    request.instruct(block["text"])
                    for pattern in (NOTIFICATION, _STEER):
                        for said in pattern.findall(block["text"]):
                            request.add("user", Text(said))
                case "text" if _ADDED.fullmatch(block["text"]):
                    pass
                case "text" | "image" | "document":
                    request.add(role, _content(block))
                case "thinking":
                    request.add(role, Thinking(block["thinking"], block.get("signature")))
                case "tool_use":
                    request.add(role, ToolCall(block["id"], block["name"], block["input"]))
                case "tool_result":
                    content = tuple(map(_content, blocks(block.get("content"))))
                    request.add(role, ToolResult(block["tool_use_id"], content))
    is_pis_summary = request.system.startswith("You are a context summarization assistant")
    wants_json = "format" in body.get("output_config", {}) and not request.tools
    if request.path.endswith("/count_tokens") or body.get("max_tokens") == 1 or wants_json:
        request.purpose = "side"
    elif is_pis_summary or (request.texts and "<summary> block" in request.texts[-1]):
        request.purpose = "compaction"


def _content(block: Json) -> Text | Attachment:
    if source := block.get("source"):
        return Attachment(source.get("media_type", ""), source.get("data") or source["url"])
    return Text(block.get("text", ""))


def answer(request: Request, reply: Reply) -> Json | Iterator[str]:
    if request.path.endswith("/count_tokens"):
        return {"input_tokens": reply.input_tokens}
    usage = {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
    message = {
        "id": new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "usage": usage,
    }
    early = {"length": "max_tokens", "refusal": "refusal"}.get(reply.shortfall or "")
    reason = early or ("tool_use" if reply.calls_tools else "end_turn")
    stop = {"stop_reason": reason, "stop_sequence": None}

    def stream() -> Iterator[Json]:
        yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
        for index, block in enumerate(reply.blocks):
            start, deltas = _streamed(request, block)
            yield {"type": "content_block_start", "index": index, "content_block": start}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": stop, "usage": usage}
        yield {"type": "message_stop"}

    if request.body.get("stream"):
        return map(event, stream())
    return {**message, **stop, "content": [_whole(request, block) for block in reply.blocks]}


def _whole(request: Request, block: Block) -> Json:
    match block:
        case Say(deltas):
            return {"type": "text", "text": "".join(deltas)}
        case Think(text):
            signature = bound_signature(request, text)
            return {"type": "thinking", "thinking": text, "signature": signature}
        case Call(name, input):
            return {"type": "tool_use", "id": new_id("toolu"), "name": name, "input": input}


def _streamed(request: Request, block: Block) -> tuple[Json, Iterable[Json]]:
    match block:
        case Say(deltas):
            return {"type": "text", "text": ""}, ({"type": "text_delta", "text": d} for d in deltas)
        case Think(text):
            return {"type": "thinking", "thinking": "", "signature": ""}, [
                {"type": "thinking_delta", "thinking": text},
                {"type": "signature_delta", "signature": bound_signature(request, text)},
            ]
        case Call():
            delta = {"type": "input_json_delta", "partial_json": input_text(block)}
            return {**_whole(request, block), "input": {}}, [delta]


def refuse(request: Request, refusal: Refusal) -> Json:
    message = refusal.message
    if refusal.code == TOO_LONG:
        message = "prompt is too long: {} tokens > {} maximum".format(*overflow(request))
    if isinstance(refusal, LimitReached):
        message = "This request would exceed your account's rate limit. Please try again later."
        limit = {
            "status": "rejected",
            "reset": refusal.resets_at,
            "representative-claim": "five_hour",
            "5h-utilization": 1,
            "5h-reset": refusal.resets_at,
        }
        for name, value in limit.items():
            request.answer_headers[f"anthropic-ratelimit-unified-{name}"] = str(value)
    kind = _ERROR_TYPES.get(refusal.status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": message}}
