"""Writes an adapted context as pi's messages, and as its session file."""

import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from omni_daemon.engines.common.metadata import Metadata
from omni_daemon.engines.common.timestamps import format_time
from omni_daemon.engines.pi.context import origin_of
from omni_daemon.engines.pi.records import Origin
from omni_protocol.messages import Attachment, Message, Opaque, Part, Text, Thinking, ToolCall

Json = dict[str, Any]

_FREE = {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0}
_NO_USAGE = _FREE | {"totalTokens": 0, "cost": _FREE | {"total": 0}}
# pi takes such a reply for another model's, and so makes its call ids fit the provider.
_FOREIGN = Origin(api="omni", provider="omni", model="omni", extras=[])


def records(context: Sequence[Message]) -> Iterator[Json]:
    calls: dict[str, Json] = {}
    for message in context:
        record: Json
        if result := message.result:
            call = calls[result.call_id]
            record = {
                "role": "toolResult",
                "toolCallId": call["id"],
                "toolName": call["name"],
                "content": list(map(block, result.content)),
                "isError": result.is_error,
            }
        elif message.role == "assistant":
            record = _reply(message)
            written = (each for each in record["content"] if each["type"] == "toolCall")
            calls |= zip((call.id for call in message.calls), written, strict=True)
        else:
            record = {"role": "user", "content": list(map(block, message.parts))}
        yield record | {"timestamp": int(message.time * 1000), "omni": Metadata.of(message)}


def _reply(message: Message) -> Json:
    blocks = [block(part) for part in message.parts if not isinstance(part, Opaque)]
    origin = origin_of(message) or _FOREIGN
    for each, extras in zip(blocks, origin.extras, strict=False):
        each.update(extras)
    return {
        "role": "assistant",
        "content": blocks,
        "api": origin.api,
        "provider": origin.provider,
        "model": origin.model,
        "usage": _NO_USAGE,
        "stopReason": "toolUse" if message.calls else "stop",
    }


def block(part: Part) -> Json:
    match part:
        case Text(text):
            return {"type": "text", "text": text}
        case Thinking(text, signature):
            signed = {"thinkingSignature": signature} if signature else {}
            return {"type": "thinking", "thinking": text, **signed}
        case Attachment(media_type, data):
            return {"type": "image", "data": data, "mimeType": media_type}
        case ToolCall(call_id, name, arguments):
            return {"type": "toolCall", "id": call_id, "name": name, "arguments": arguments}
    raise AssertionError(f"an adapted context has no {type(part).__name__} here")


def write_session(path: Path, session_id: str, cwd: str, context: Sequence[Message]) -> None:
    now = format_time(time.time())
    lines: list[Json] = [
        {"type": "session", "version": 3, "id": session_id, "timestamp": now, "cwd": cwd}
    ]
    parent = None
    for place, record in enumerate(records(context)):
        entry = {"type": "message", "id": f"{place:08x}", "parentId": parent, "timestamp": now}
        lines.append(entry | {"message": record})
        parent = entry["id"]
    write_private(path, msgspec.json.Encoder().encode_lines(lines))


def write_private(path: Path, data: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(data)
