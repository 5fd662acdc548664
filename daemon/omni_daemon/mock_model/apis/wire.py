"""Small pieces that several APIs share."""

import json
import os
import re

from omni_daemon.mock_model.request import Json, Refusal, Request
from omni_daemon.mock_model.script import Call
from omni_protocol.messages import Attachment

_WORD = re.compile(r"[A-Za-z0-9_-]+")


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


def is_word(text: str | None) -> bool:
    return bool(text and _WORD.fullmatch(text))


def check_openai_calls(request: Request, id_length: int) -> None:
    for call in (item for item in request.items if item.kind == "call"):
        if not 0 < len(call.id or "") <= id_length:
            raise Refusal(400, f"Invalid call id {call.id!r}: at most {id_length} characters.")
        if not is_word(call.name):
            raise Refusal(400, f"Invalid name {call.name!r}: expected '^{_WORD.pattern}$'.")


def openai_error(refusal: Refusal) -> Json:
    codes = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}
    kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
    code = refusal.code or codes.get(refusal.status)
    return {"message": refusal.message, "type": kind, "code": code}
