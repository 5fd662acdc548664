"""Google's generateContent, as Gemini CLI uses it."""

import json
import time
from collections.abc import Iterator

from omni_daemon.mock_model.apis.wire import event, overflow
from omni_daemon.mock_model.request import Json, LimitReached, Refusal, Request
from omni_daemon.mock_model.script import TOO_LONG, Call, Reply, Say, Think
from omni_protocol.messages import Attachment, Part, Role, Text, Thinking, ToolCall, ToolResult

ROUTE = r"/v1\w*/models/.+:(generateContent|streamGenerateContent|countTokens)"

_STATUS_NAMES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


def run(request: Request, command: str) -> Call:
    return Call("run_shell_command", {"command": command})


def start_job(request: Request, command: str) -> Call:
    return Call("run_shell_command", {"command": command, "is_background": True})


def write(request: Request, path: str, text: str) -> Call:
    return Call("write_file", {"file_path": path, "content": text})


def read(request: Request) -> None:
    body = request.body
    request.model, _, method = request.path.partition("/models/")[2].rpartition(":")
    request.tools = [
        function["name"]
        for tool in body.get("tools", ())
        for function in tool.get("functionDeclarations", ())
    ]
    for part in body.get("systemInstruction", {}).get("parts", ()):
        request.instruct(part["text"])
    for index, (role, part) in enumerate(_parts(request)):
        text = part.get("text", "")
        if text.startswith("<hook_context>") and text.endswith("</hook_context>"):
            request.instruct(text)
        elif index or not text.startswith("<session_context>"):
            request.add(role, _part(part))
    if "distilling chat history" in request.system:
        request.purpose = "compaction"
    elif method != "streamGenerateContent":
        request.purpose = "side"


def _parts(request: Request) -> Iterator[tuple[Role, Json]]:
    for turn in request.body["contents"]:
        for part in turn["parts"]:
            yield "assistant" if turn.get("role") == "model" else "user", part


def _part(part: Json) -> Part:
    if call := part.get("functionCall"):
        return ToolCall(call.get("id", call["name"]), call["name"], call.get("args", {}))
    if result := part.get("functionResponse"):
        response = result["response"]
        text = response.get("output", response.get("error"))
        if response.get("in_pieces"):
            text = "".join(text)
        content = Text(text if isinstance(text, str) else json.dumps(response))
        attachments = map(_attachment, result.get("parts", ()))
        return ToolResult(result.get("id", result["name"]), (content, *attachments))
    if "inlineData" in part:
        return _attachment(part)
    return Thinking(part["text"]) if part.get("thought") else Text(part["text"])


def _attachment(part: Json) -> Attachment:
    return Attachment(part["inlineData"]["mimeType"], part["inlineData"]["data"])


def answer(request: Request, reply: Reply) -> Json | Iterator[str]:
    reason = {"length": "MAX_TOKENS", "refusal": "SAFETY"}.get(reply.shortfall or "", "STOP")

    def response(parts: list[Json], **ending: str) -> Json:
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **ending}
        usage = {
            "promptTokenCount": reply.input_tokens,
            "candidatesTokenCount": reply.output_tokens,
            "totalTokenCount": reply.input_tokens + reply.output_tokens,
        }
        body = {"candidates": [candidate], "modelVersion": request.model}
        return {**body, "usageMetadata": usage} if ending else body

    def stream() -> Iterator[Json]:
        yield from (response([part]) for part in _said(request, reply))
        yield response([{"text": ""}], finishReason=reason)

    if request.path.endswith(":countTokens"):
        return {"totalTokens": reply.input_tokens}
    if request.path.endswith(":generateContent"):
        return response(list(_said(request, reply)), finishReason=reason)
    return map(event, stream())


def _said(request: Request, reply: Reply) -> Iterator[Json]:
    # Thoughts are never sent back. Their signature rides on the first call.
    signature = {"thoughtSignature": request.signature("")}
    for block in reply.blocks:
        match block:
            case Say(deltas):
                yield from ({"text": delta} for delta in deltas)
            case Think(text):
                yield {"text": f"**Thinking**\n{text}", "thought": True}
            case Call(name, given):
                yield {"functionCall": {"name": name, "args": given}, **signature}
                signature = {}


def refuse(request: Request, refusal: Refusal) -> Json:
    name = _STATUS_NAMES.get(refusal.status, "INTERNAL")
    error: Json = {"code": refusal.status, "message": refusal.message, "status": name}
    if refusal.code == TOO_LONG:
        tokens, window = overflow(request)
        error["message"] = (
            f"The input token count ({tokens}) exceeds the maximum number of tokens allowed "
            f"({window})."
        )
    if isinstance(refusal, LimitReached):
        seconds = max(0, round(refusal.resets_at - time.time()))
        quota = {"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}
        error["message"] = (
            "You exceeded your current quota, please check your plan and billing details.\n"
            f"Please retry in {seconds}s."
        )
        error["details"] = [
            {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [quota]},
            {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{seconds}s"},
        ]
    return {"error": error}
