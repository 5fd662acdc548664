"""Small pieces that several APIs share."""

import json
import os

from omni_daemon.mock_model.request import Json, Refusal, Request
from omni_daemon.mock_model.script import Call
from omni_protocol.messages import Attachment


def new_id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(12).hex()}"


def event(data: Json) -> str:
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"


def blocks(content: str | list[Json] | None) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def input_text(call: Call) -> str:
    return call.input if isinstance(call.input, str) else json.dumps(call.input)


def from_data_url(url: str) -> Attachment:
    media_type, _, data = url.removeprefix("data:").partition(";base64,")
    return Attachment(media_type, data)


def overflow(request: Request) -> tuple[int, int]:
    """Returns the tokens and the window to quote. A scripted overflow has none of its own."""
    if request.window and request.tokens > request.window:
        return request.tokens, request.window
    return 1_200_000, 1_000_000


def openai_error(refusal: Refusal) -> Json:
    codes = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}
    kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
    code = refusal.code or codes.get(refusal.status)
    return {"message": refusal.message, "type": kind, "code": code}
