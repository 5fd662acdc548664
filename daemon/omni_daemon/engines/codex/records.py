"""Items of the Responses API, which is the form in which Codex keeps a history.

An item has fields for which a message has no place. They travel in `Opaque` parts:

    {"fields": {key: {...}}}    more fields for the item made from the part with that key
    {"item": {...}}             a whole item that no other part can express
    {"hook": [text, ...]}       what a hook told the model before this reply
    {"state": {...}}            what state.py carries from one thread to the next
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from omni_daemon.formats.data_urls import data_url
from omni_daemon.history.expansions import as_typed, expansions_in
from omni_protocol.messages import (
    Attachment,
    Message,
    Opaque,
    Part,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)

KIND = "codex"
Json = dict[str, Any]

METADATA = "internal_chat_message_metadata_passthrough"


def compact_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def is_valid_id(item_id: object) -> bool:
    """Whether OpenAI takes it for an item. Other providers make ids of any form."""
    return isinstance(item_id, str) and bool(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", item_id))


def keyed(parts: Iterable[Part]) -> Iterator[tuple[str, Part]]:
    """Yields each part with a key that stays the same when parts of other kinds are left out."""
    seen: Counter[str] = Counter()
    for part in parts:
        kind = type(part).__name__
        yield part.id if isinstance(part, ToolCall) else f"{kind} {seen[kind]}", part
        seen[kind] += 1


def with_more_text(reply: Message, text: str, item_id: str | None) -> Message:
    """Adds words that were cut off. OpenAI knows them by their id if reasoning led to them."""
    parts: list[Part] = [*reply.parts, Text(text)]
    if item_id and any(isinstance(part, Thinking) for part in parts):
        *_, (key, _) = keyed(parts)
        parts.append(Opaque({"fields": {key: {"id": item_id}}}))
    return replace(reply, parts=tuple(parts))


def to_items(context: Sequence[Message]) -> Iterator[tuple[Message, list[Json]]]:
    """Yields the items of each message in an adapted context."""
    calls: dict[str, Json] = {}
    found_tools = {
        result.call_id: tools
        for message in context
        if (result := message.result) and (tools := _tool_list(message)) is not None
    }
    for message in context:
        if result := message.result:
            yield message, [_output(result, calls[result.call_id], found_tools, _fields(message))]
        elif message.role == "user":
            yield message, _user_items(message)
        else:
            items = [_with_valid_id(item) for item in _reply_items(message, found_tools)]
            calls.update((item["call_id"], item) for item in items if "call_id" in item)
            yield message, items


def _with_valid_id(item: Json) -> Json:
    return {name: value for name, value in item.items() if name != "id" or is_valid_id(value)}


def _fields(message: Message) -> dict[str, Json]:
    fields: dict[str, Json] = {}
    for part in message.parts:
        if isinstance(part, Opaque):
            for key, more in part.data.get("fields", {}).items():
                fields[key] = fields.get(key, {}) | more
    return fields


def _tool_list(message: Message) -> list[Json] | None:
    """Returns what a search for tools found, unless the result has been changed since."""
    if "tools" not in _fields(message):
        return None
    try:
        return msgspec.json.decode(message.text, type=list[Json])
    except ValueError:
        return None


def _input(part: Text | Attachment, image: Json) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    return {"type": "input_image", "image_url": data_url(part), **image}


def _user_items(message: Message) -> list[Json]:
    # Codex gives a prompt's images this detail, so a rebuilt request must have it too.
    content = [
        _input(part, {"detail": "high"})
        for part in as_typed(message).parts
        if isinstance(part, Text | Attachment)
    ]
    kind = _fields(message).get("message", {"type": "message", "role": "user"})
    items = [kind | {"content": content}] if content else []
    items += (kind | {"content": [_input(skill, {})]} for skill in expansions_in(message))
    opaque = (part.data for part in message.parts if isinstance(part, Opaque))
    return items + [data["item"] for data in opaque if "item" in data]


def _reply_items(message: Message, found_tools: dict[str, list[Json]]) -> Iterator[Json]:
    fields = _fields(message)
    # Without a phase, OpenAI's models may take the words before a call for an answer.
    phase = {"phase": "commentary" if message.calls else "final_answer"}
    usual = {} if message.engine == KIND else phase
    for key, part in keyed(message.parts):
        more = fields.get(key, {})
        match part:
            case Text(text):
                content = [{"type": "output_text", "text": text}]
                yield {"type": "message", "role": "assistant", "content": content} | usual | more
            case Thinking(text, signature):
                summary = [{"type": "summary_text", "text": text}] if text else []
                item = {"type": "reasoning", "summary": summary, "encrypted_content": signature}
                yield item | more
            case ToolCall() if more.get("type") == "tool_search_call":
                search = {"call_id": part.id, "arguments": part.input}
                yield search | more if part.id in found_tools else _call(part, {})
            case ToolCall():
                yield _call(part, more)
            case Opaque({"item": item}):
                yield item
            case Opaque({"hook": texts}):
                content = [{"type": "input_text", "text": text} for text in texts]
                yield {"type": "message", "role": "developer", "content": content}


def _call(call: ToolCall, more: Json) -> Json:
    item = {"call_id": call.id, "name": call.name}
    if isinstance(call.input, str) and "arguments" not in more:
        return {"type": "custom_tool_call", **item, "input": call.input} | more
    return {"type": "function_call", **item, "arguments": compact_json(call.input)} | more


def _output(
    result: ToolResult, call: Json, found_tools: dict[str, list[Json]], fields: dict[str, Json]
) -> Json:
    item = {"call_id": result.call_id}
    if call["type"] == "tool_search_call":
        tools = found_tools[result.call_id]
        return {"type": "tool_search_output", **item, "tools": tools, **fields["tools"]}
    output: str | list[Json]
    match result.content:
        case ():
            output = ""
        case (Text(text),):
            output = text
        case content:
            output = [_input(part, fields.get("image", {})) for part in content]
    return {"type": f"{call['type']}_output", **item, "output": output}
