"""OpenAI's chat messages, to and from omni's."""

import json
from collections.abc import Container, Sequence
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from omni_daemon.formats.anthropic_blocks import arguments_of
from omni_daemon.formats.data_urls import data_url, from_data_url
from omni_daemon.formats.form import Form, JsonObject, RoleAndParts, content_of
from omni_daemon.history.conversation import stable_id
from omni_protocol.decoding import decode_json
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


class OpenAI(Form):
    name = "OpenAI"
    engine = "chat"
    id_length = 40

    def recognises(self, record: JsonObject) -> bool:
        return (
            record["role"] in ("tool", "function")
            or bool(record.get("tool_calls") or record.get("function_call"))
            or self.has_block(record, ("image_url", "input_audio", "file", "refusal"))
        )

    def read(self, record: JsonObject, unanswered: list[str], place: int) -> list[RoleAndParts]:
        if record["role"] in ("tool", "function"):
            return [("tool", (_result(record, unanswered),))]
        parts = _parts(content_of(record))
        if record["role"] == "user":
            return [("user", parts)]
        if not parts and isinstance(refusal := record.get("refusal"), str):
            parts = (Text(refusal),)
        reasoning = record.get("reasoning_content") or record.get("reasoning")
        if reasoning and isinstance(reasoning, str):
            parts = (Thinking(reasoning), *parts)
        given = record.get("tool_calls") or []
        if not isinstance(given, list):
            raise ValueError('its "tool_calls" is not a list')
        if older := record.get("function_call"):
            given = [*given, {"function": older}]
        calls = [_call(call, f"call_{place}_{number}") for number, call in enumerate(given)]
        unanswered[:] = [call.id for call in calls]
        return [("assistant", (*parts, *calls))]

    def write(self, group: Sequence[Message]) -> JsonObject:
        [message] = group
        if result := message.result:
            attached = any(isinstance(part, Attachment) for part in result.content)
            content = _content(result.content) if attached else message.text
            return {"role": "tool", "tool_call_id": result.call_id, "content": content}
        record: JsonObject = {"role": message.role, "content": _content(message.parts)}
        if calls := message.calls:
            record["content"] = record["content"] or None
            record["tool_calls"] = [_call_record(call) for call in calls]
        return record

    def fit(self, messages: Sequence[Message], unchanged: Container[str] = ()) -> list[Message]:
        """A tool message holds only text, so its attachments move to a user message after it."""
        fitted: list[Message] = []
        for _, run in groupby(super().fit(messages, unchanged), lambda message: message.role):
            moved: list[Part] = []
            for message in run:
                result = None if message.id in unchanged else message.result
                if result and (files := [p for p in result.content if isinstance(p, Attachment)]):
                    moved += [Text(f"Attached to the result of {result.call_id}:"), *files]
                    text = Text(message.text or "The result is attached below.")
                    message = replace(message, parts=(replace(result, content=(text,)),))
                elif result and len(result.content) > 1:
                    joined = replace(result, content=(Text(message.text),))
                    message = replace(message, parts=(joined,))
                elif message.calls and message.id not in unchanged:
                    message = _with_calls_last(message)
                fitted.append(message)
            if moved:
                last = fitted[-1]
                new_id = stable_id("attachments", last.id)
                fitted.append(Message("user", tuple(moved), new_id, last.time, synthetic=True))
        return fitted

    def can_hold(self, part: Part, message: Message) -> bool:
        # Servers disagree on where past reasoning goes, and some refuse it.
        if isinstance(part, Thinking):
            return False
        return super().can_hold(part, message) and (
            message.role != "tool" or part is message.result
        )

    def request(self, messages: Sequence[Message], system: str | None) -> JsonObject:
        first = [{"role": "system", "content": system}] if system else []
        return {"messages": first + [self.write([message]) for message in messages]}


OPENAI = OpenAI()


def _parts(content: str | list[Any]) -> tuple[Part, ...]:
    items = [content] if isinstance(content, str) else content
    return tuple(part for item in items if (part := _plain(item) or Opaque(item)) != Text(""))


def _plain(item: Any) -> Text | Attachment | None:
    match item:
        case (
            str(text)
            | {"type": "text" | "input_text" | "output_text", "text": str(text)}
            | {"type": "refusal", "refusal": str(text)}
        ):
            return Text(text)
        case {"type": "image_url" | "input_image", "image_url": {"url": str(url)} | str(url)}:
            return from_data_url(url)
        case {"type": "file", "file": {"file_data": str(url), **rest}}:
            name = rest.get("filename")
            return from_data_url(url, name if isinstance(name, str) else None)
    return None


def _call(call: Any, fallback_id: str) -> ToolCall:
    match call:
        case {"function": {"name": str(name), **rest}}:
            arguments = rest.get("arguments") or {}
        case {"custom": {"name": str(name), "input": str(arguments)}}:
            pass
        case _:
            raise ValueError('one of its tool calls has no "function" with a "name"')
    if not isinstance(arguments, dict):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        try:
            arguments = decode_json(text.encode(), dict[str, Any])
        except ValueError:
            arguments = text
    # Ollama and chat templates give calls no ids, and pair results by order.
    return ToolCall(str(call.get("id") or fallback_id), name, arguments)


def _result(record: JsonObject, unanswered: list[str]) -> ToolResult:
    call_id = str(record.get("tool_call_id") or next(iter(unanswered), ""))
    if not call_id:
        raise ValueError('it is a tool result with no "tool_call_id", and follows no call')
    if call_id in unanswered:
        unanswered.remove(call_id)
    content = record.get("content")
    items = [] if content in (None, "") else content if isinstance(content, list) else [content]
    shown = (_plain(item) or Text(json.dumps(item, ensure_ascii=False)) for item in items)
    return ToolResult(call_id, tuple(shown))


def _with_calls_last(message: Message) -> Message:
    """Orders the parts as the model will see them, so that `omni context` shows the same."""
    rest = (part for part in message.parts if not isinstance(part, ToolCall))
    calls = (replace(call, input=arguments_of(call)) for call in message.calls)
    return replace(message, parts=(*rest, *calls))


def _call_record(call: ToolCall) -> JsonObject:
    function = {"name": call.name, "arguments": json.dumps(arguments_of(call), ensure_ascii=False)}
    return {"id": call.id, "type": "function", "function": function}


def _content(parts: tuple[Part, ...]) -> str | list[Any]:
    """Returns a plain string where possible, since some servers accept nothing else."""
    match [part for part in parts if isinstance(part, Text | Attachment | Opaque)]:
        case []:
            return ""
        case [Text(text)]:
            return text
        case several:
            return list(map(_item, several))


def _item(part: Text | Attachment | Opaque) -> Any:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, Opaque):
        return part.data
    url = data_url(part)
    if part.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": part.name or "document.pdf", "file_data": url}}
