"""Turns pi's messages into omni's, in the words that the model gets."""

from typing import Any

import msgspec

from omni_daemon.engines.pi.records import KIND, Block, Content, Origin, Record
from omni_protocol.messages import (
    Attachment,
    Message,
    Opaque,
    Part,
    Role,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)

_EXTRAS = ("textSignature", "thoughtSignature", "namespace", "redacted")


def read_message(record: Record, message_id: str, time: float) -> Message | None:
    """Returns None for a record that the model never gets as a turn."""
    role, parts = _parts(record)
    if not parts or record.has_failed or record.exclude_from_context:
        return None
    if record.omni:
        return record.omni.message(role, parts)
    is_reply = role == "assistant"
    return Message(
        role,
        parts,
        id=message_id,
        time=record.timestamp / 1000 if record.timestamp else time,
        engine=KIND,
        model=record.model or None,
        synthetic=role == "user" and record.role != "user",
        request_tokens=(record.usage.request or None) if is_reply and record.usage else None,
    )


def plain_parts(content: Content) -> tuple[Text | Attachment, ...]:
    parts = map(_part, _blocks(content))
    return tuple(part for part in parts if isinstance(part, Text | Attachment))


def _parts(record: Record) -> tuple[Role, tuple[Part, ...]]:
    match record.role:
        case "user" | "custom" | "hookMessage":
            return "user", plain_parts(record.content)
        case "bashExecution":
            return "user", (Text(_shell_text(record)),)
        case "toolResult":
            content = plain_parts(record.content)
            return "tool", (ToolResult(call_id(record.tool_call_id), content, record.is_error),)
        case "assistant":
            return "assistant", _reply_parts(record)
    return "user", ()


def _reply_parts(record: Record) -> tuple[Part, ...]:
    pairs = [(part, block) for block in _blocks(record.content) if (part := _part(block))]
    parts = tuple(part for part, _ in pairs)
    extras = [_extras(block) for _, block in pairs]
    if not any(extras) and not any(isinstance(part, Thinking) for part in parts):
        return parts
    origin = Origin(api=record.api, provider=record.provider, model=record.model, extras=extras)
    return (*parts, Opaque(msgspec.to_builtins(origin)))


def _blocks(content: Content) -> list[Block]:
    return [Block("text", text=content)] if isinstance(content, str) else content or []


def _part(block: Block) -> Part | None:
    match block.type:
        case "text" if block.text.strip():
            return Text(block.text)
        case "thinking" if block.thinking.strip() or block.thinking_signature:
            return Thinking(block.thinking, block.thinking_signature or None)
        case "image":
            return Attachment(block.mime_type, block.data)
        case "toolCall":
            return ToolCall(call_id(block.id), block.name, block.arguments or {})
    return None


def _extras(block: Block) -> dict[str, Any]:
    keys = (*_EXTRAS, "id") if call_id(block.id) != block.id else _EXTRAS
    return {key: value for key, value in msgspec.to_builtins(block).items() if key in keys}


def call_id(own_id: str) -> str:
    """For OpenAI's Responses API, pi joins the call's id and its item's id with a bar."""
    return own_id.partition("|")[0]


def _shell_text(record: Record) -> str:
    output = f"```\n{record.output}\n```" if record.output else "(no output)"
    text = f"Ran `{record.command}`\n{output}"
    if record.cancelled:
        text += "\n\n(command cancelled)"
    elif record.exit_code:
        text += f"\n\nCommand exited with code {record.exit_code}"
    if record.truncated:
        where = f". Full output: {record.full_output_path}" if record.full_output_path else ""
        text += f"\n\n[Output truncated{where}]"
    return text
