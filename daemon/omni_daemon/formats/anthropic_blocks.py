"""Anthropic's content blocks, to and from omni's parts. Cache markers and citations are dropped."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from omni_protocol.messages import Attachment, Opaque, Part, Text, Thinking, ToolCall, ToolResult

Block = dict[str, Any]


def parts_of(content: str | list[Any]) -> tuple[Part, ...]:
    """Never fails: a block that is unknown or malformed becomes `Opaque`.

    A result that holds such a block shows it as JSON text, and is followed by an `Opaque` from
    which `blocks_of` restores it. `split_results` keeps the two together.
    """
    if isinstance(content, str):
        return (Text(content),)
    return tuple(part for block in content for part in _parts(block))


def _parts(block: Any) -> Iterator[Part]:
    match block:
        case {"type": "thinking", "thinking": str(text)}:
            signature = block.get("signature")
            yield Thinking(text, signature if isinstance(signature, str) else None)
        case {"type": "tool_use", "id": str(call_id), "name": str(name), "input": dict(arguments)}:
            yield ToolCall(call_id, name, arguments)
        case {"type": "tool_result", "tool_use_id": str(call_id)}:
            content = block.get("content") or []
            inner = content if isinstance(content, list) else [content]
            shown = (_plain(item) or Text(json.dumps(item, ensure_ascii=False)) for item in inner)
            yield ToolResult(call_id, tuple(shown), block.get("is_error") is True)
            if not all(map(_plain, inner)):
                yield Opaque(block)
        case dict() if "type" not in block:
            yield Opaque([block])  # By itself it could pass for one of omni's own records.
        case _:
            yield _plain(block) or Opaque(block)


def _plain(block: Any) -> Text | Attachment | None:
    match block:
        case (
            str(text)
            | {"type": "text", "text": str(text)}
            | {"type": "document", "source": {"type": "text", "data": str(text)}}
        ):
            return Text(text)
        case {
            "type": "image" | "document",
            "source": {"type": "base64", "media_type": str(media_type), "data": str(data)},
        }:
            title = block.get("title")
            return Attachment(media_type, data, title if isinstance(title, str) else None)
    return None


def _is_exact_result(part: Part) -> bool:
    match part:
        case Opaque(data={"type": "tool_result", "tool_use_id": str()}):
            return True
    return False


def split_results(parts: Iterable[Part]) -> tuple[list[tuple[Part, ...]], tuple[Part, ...]]:
    """Splits Anthropic's user message into the parts of each tool result, and the other parts."""
    results: list[tuple[Part, ...]] = []
    rest: list[Part] = []
    for part in parts:
        if isinstance(part, ToolResult):
            results.append((part,))
        elif _is_exact_result(part):
            results[-1] += (part,)
        else:
            rest.append(part)
    return results, tuple(rest)


def blocks_of(parts: Iterable[Part]) -> list[Block]:
    """Leaves out what the API refuses: empty text, and thinking that has no signature.

    The caller removes the `Thinking` and `Opaque` parts of other engines first.
    """
    blocks: list[Block] = []
    previous = None
    for part in parts:
        match part:
            case Text(text) if text:
                blocks.append({"type": "text", "text": text})
            case Thinking(text, signature) if signature:
                blocks.append({"type": "thinking", "thinking": text, "signature": signature})
            case Attachment():
                blocks.append(_attachment_block(part))
            case ToolCall(call_id, name):
                arguments = arguments_of(part)
                blocks.append({"type": "tool_use", "id": call_id, "name": name, "input": arguments})
            case ToolResult():
                blocks.append(_result_block(part))
            case Opaque(block) if not _is_exact_result(part):
                blocks.append(block)
            # A result that was edited or renamed since must not be put back as it was.
            case Opaque(block) if previous == next(_parts(block)):
                blocks[-1] = block
        previous = part
    return blocks


def arguments_of(call: ToolCall) -> dict[str, Any]:
    """Wraps free text in an object, for an API whose tool calls take nothing else."""
    return call.input if isinstance(call.input, dict) else {"input": call.input}


def _attachment_block(attachment: Attachment) -> Block:
    source = {"type": "base64", "media_type": attachment.media_type, "data": attachment.data}
    if attachment.media_type.startswith("image/"):
        return {"type": "image", "source": source}
    title = {"title": attachment.name} if attachment.name else {}
    return {"type": "document", "source": source, **title}


def _result_block(result: ToolResult) -> Block:
    block: Block = {"type": "tool_result", "tool_use_id": result.call_id}
    match result.content:
        case ():
            block["content"] = ""
        case (Text(text),):
            block["content"] = text
        case _:
            block["content"] = blocks_of(result.content)
    if result.is_error:
        block["is_error"] = True
    return block
