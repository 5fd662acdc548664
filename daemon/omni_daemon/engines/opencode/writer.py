"""Makes opencode's records of an adapted context. No I/O."""

import json
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from omni_daemon.engines.opencode.records import KIND, Json
from omni_daemon.formats.data_urls import data_url
from omni_protocol.messages import Attachment, Message, Opaque, Text, Thinking, ToolCall, text_of

_NO_TOKENS = {"input": 0, "output": 0, "reasoning": 0, "cache": {"read": 0, "write": 0}}


def now() -> int:
    return time.time_ns() // 1_000_000


def new_id(prefix: str, milliseconds: int, own_id: str | None = None) -> str:
    """Makes an id that sorts by time as opencode's do, and from which `own_id` can be read."""
    plain = f"{prefix}_{milliseconds * 4096 % 2**48:012x}{secrets.token_hex(7)}"
    return f"{plain}_{own_id}" if own_id else plain


def model_fields(model: str) -> Json:
    provider, _, name = model.partition("/")
    return {"providerID": provider, "modelID": name}


def prompt_parts(prompt: Message) -> list[Json]:
    return [
        {"type": "text", "text": part.text} if isinstance(part, Text) else _file(part)
        for part in prompt.parts
        if isinstance(part, Text | Attachment)
    ]


def _file(attachment: Attachment) -> Json:
    named = {"filename": attachment.name} if attachment.name else {}
    return {"type": "file", "mime": attachment.media_type, "url": data_url(attachment), **named}


def records(
    context: Sequence[Message], *, session_id: str, cwd: str, agent: str, model: str
) -> list[Json]:
    """Returns the `messages` of an export. They are dated just before now, to keep their order."""
    results = {result.call_id: each for each in context if (result := each.result)}
    said = [message for message in context if message.role != "tool"]
    written, parent_id = [], None
    for created, message in enumerate(said, now() - len(said) - 1):
        record_id = new_id("msg", created, message.id)
        owner = {"sessionID": session_id, "messageID": record_id}
        info: Json = {"id": record_id, "sessionID": session_id, "role": message.role}
        info |= {"agent": agent, "time": {"created": created}}
        if message.role == "user":
            parent_id, parts = record_id, prompt_parts(message)
            info["model"] = model_fields(model)
        else:
            parts = list(_reply_parts(message, results, created, owner))
            is_own = message.engine == KIND
            info |= model_fields((is_own and message.model) or model)
            info |= {
                "time": {"created": created, "completed": created},
                "parentID": parent_id or record_id,
                "mode": agent,
                "path": {"cwd": cwd, "root": cwd},
                "cost": 0,
                "tokens": _NO_TOKENS,
                "finish": "tool-calls" if message.calls else "stop",
            }
        for place, part in enumerate(parts):
            result_id = results[part["callID"]].id if "callID" in part else None
            part |= owner | {"id": new_id("prt", place, result_id)}
        written.append({"info": info, "parts": parts})
    return written


def _reply_parts(
    reply: Message, results: dict[str, Message], created: int, owner: Json
) -> Iterator[Json]:
    times = {"start": created, "end": created}
    for previous, part in zip((None, *reply.parts), reply.parts, strict=False):
        written: Json
        match part:
            case Text(text):
                written = {"type": "text", "text": text}
            case Thinking(text, signature):
                written = {"type": "reasoning", "text": text, "time": times}
                with suppress(ValueError):
                    if isinstance(metadata := json.loads(signature or ""), dict):
                        written["metadata"] = metadata
            case ToolCall(call_id, name, arguments):
                state = {"input": arguments, "time": times, **_outcome(results[call_id], owner)}
                written = {"type": "tool", "tool": name, "callID": call_id, "state": state}
            case _:
                continue
        if isinstance(previous, Opaque) and previous.data.get("before") == written["type"]:
            written["metadata"] = previous.data["metadata"]
        yield written


def _outcome(message: Message, owner: Json) -> Json:
    assert message.result
    content = message.result.content
    if message.result.is_error:
        return {"status": "error", "error": text_of(content)}
    files = [
        _file(each) | owner | {"id": new_id("prt", 0)}
        for each in content
        if isinstance(each, Attachment)
    ]
    done = {"status": "completed", "output": text_of(content), "title": "", "metadata": {}}
    return {**done, "attachments": files}
