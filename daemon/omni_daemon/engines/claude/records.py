"""The lines of Claude Code's session file, and how omni keeps what only Claude Code understands.

Beside the content blocks that omni has no type for, an `Opaque` part holds one of:

    {"line": LINE}                  context that Claude Code added, at this place in the message
    {"line": LINE, "early": true}   the same, but it came before the prompt that this one answers
    {"instead": LINE}               the form in which Claude Code sends the message it is `about`
    {"layout": [...]}               the key order and extra keys of the message's blocks
    {"state": {...}}                what has changed in Claude Code's state: see state.py

An expansion of a prompt holds a "line" too: see expansions.py.
"""

import re
from collections.abc import Iterable
from typing import Any
from uuid import uuid4

import msgspec
from msgspec import Struct

from omni_daemon.engines.common.metadata import Metadata
from omni_daemon.formats.anthropic_blocks import Block, blocks_of, parts_of
from omni_protocol.messages import Message, Opaque, Part, expansion_of, text_of

KIND = "claude"
LOCAL_MODEL = "<synthetic>"
"""The model named on errors and on the output of commands, which no model wrote or gets."""
INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")

_AS_BLOCKS = "blocks"
_REMINDER_TAG = re.compile(r"\A<system-reminder>\n|\n</system-reminder>\Z")

RawLine = dict[str, Any]


class Body(Struct):
    content: str | list[Any]
    id: str | None = None
    model: str | None = None
    usage: Any = None


class Preserved(Struct):
    uuids: list[str] = []


class Segment(Struct, rename="camel"):
    head_uuid: str = ""
    tail_uuid: str = ""


class CompactMetadata(Struct, rename="camel"):
    preserved_messages: Preserved | None = None
    preserved_segment: Segment | None = None


class Line(Struct, rename="camel", kw_only=True):
    """A line of type user, assistant, attachment or system."""

    type: str
    uuid: str = ""
    timestamp: str | None = None
    message: Body | None = None
    attachment: dict[str, Any] | None = None
    subtype: str | None = None
    content: Any = None
    origin: dict[str, Any] | None = None
    compact_metadata: CompactMetadata | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    is_virtual: bool | None = None
    omni: Metadata | None = None


# What ties a line to one file or process, and has no effect on what the model gets.
_CIRCUMSTANCES = frozenset(
    {"parentUuid", "sessionId", "session_id", "isSidechain", "timestamp", "promptId", "slug"}
    | {"userType", "entrypoint", "cwd", "version", "gitBranch", "permissionMode"}
)


def portable(raw: RawLine) -> RawLine:
    line = {key: value for key, value in raw.items() if key not in _CIRCUMSTANCES}
    match raw:
        case {"attachment": {"type": "file"}, "timestamp": str(time)}:
            line["timestamp"] = time  # It shows whether the file has changed since it was read.
    return line


def virtual_call(name: str, given: object, time: str, model: str | None) -> tuple[RawLine, RawLine]:
    """Returns a call and its result that Claude Code learns from, and the model never gets."""
    call_id = f"toolu_{uuid4().hex}"
    call = {"type": "tool_use", "id": call_id, "name": name, "input": given}
    result = {"type": "tool_result", "tool_use_id": call_id, "content": "(left out)"}

    def line(role: str, **body: object) -> RawLine:
        marks = {"uuid": str(uuid4()), "isVirtual": True, "timestamp": time}
        return {"type": role, "message": {"role": role, **body}} | marks

    return line("assistant", id=call_id, model=model, content=[call]), line(
        "user", content=[result]
    )


def block_list(content: str | list[Any]) -> list[Any]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def is_human(origin: object) -> bool:
    return not isinstance(origin, dict) or origin.get("kind") in (None, "human")


def request_tokens(usage: object) -> int | None:
    """Returns the size of the request that a reply's `usage` is for, if it says."""
    counts = map(usage.get, INPUT_COUNTS) if isinstance(usage, dict) else ()
    return sum(count for count in counts if isinstance(count, int)) or None


def rendered(line: RawLine) -> str:
    """Returns the words that the model got for an attachment, which newer versions record."""
    pieces = line.get("rendered")
    contents = (
        each.get("content")
        for each in (pieces if isinstance(pieces, list) else ())
        if isinstance(each, dict)
    )
    texts = (text_of(parts_of(each)) for each in contents if isinstance(each, str | list))
    return "\n".join(_REMINDER_TAG.sub("", text) for text in texts)


def refuses_reasoning(raw: RawLine | None) -> bool:
    """Whether the line says that the API refused a signature, so no earlier reasoning is sent."""
    match raw:
        case {"attachment": {"type": "thinking_stripped"}}:
            return True
    return False


def hook_text(raw: RawLine) -> str:
    """Returns what a hook told the model in this line, if anything."""
    match raw.get("attachment"):
        case {"type": "hook_additional_context", "content": list(texts)}:
            return "\n".join(map(str, texts))
        # Plain output reaches the model from these two events only.
        case {"hookEvent": "SessionStart" | "UserPromptSubmit", "content": str(text)}:
            return text
        case {"type": "hook_blocking_error", "blockingError": {"blockingError": str(text)}}:
            return text
    return ""


def held(part: Part, key: str) -> Any:
    """Returns what the part holds under one of the keys above, or None."""
    if not isinstance(part, Opaque):
        expansion = expansion_of(part) if key == "line" else None
        return expansion.record if expansion and expansion.engine == KIND else None
    if not isinstance(part.data, dict) or "type" in part.data:
        return None
    match key, part.data.get(key):
        # Other lines can change settings, and the part may come from somebody's export.
        case "line" | "instead", {"type": "attachment" | "user", "uuid": str()} as line:
            return line
        case "state", dict(changes):
            return changes
        case "early" | "layout", value:
            return value
    return None


def is_content(part: Part) -> bool:
    if not isinstance(part, Opaque):
        return not expansion_of(part)
    return not any(held(part, key) for key in ("line", "instead", "layout", "state"))


def forms_in(messages: Iterable[Message]) -> dict[str | None, RawLine]:
    """Returns each line that is sent instead of a message, by that message's id."""
    parts = (part for message in messages for part in message.parts if isinstance(part, Opaque))
    return {part.about: form for part in parts if (form := held(part, "instead"))}


def own_blocks(message: Message) -> list[Block]:
    blocks = blocks_of(filter(is_content, message.parts))
    for part in message.parts:
        blocks = laid_out(blocks, held(part, "layout"))
    return blocks


def layout_of(original: Any, rebuilt: Any) -> Any:
    """Returns `original` with None for each value that `rebuilt` has too.

    `laid_out` reverses it.
    """
    match original, rebuilt:
        case _ if msgspec.json.encode(original) == msgspec.json.encode(rebuilt):
            return None
        case dict(), dict() if original.get("type") == rebuilt.get("type"):
            shared = original.keys() & rebuilt.keys() - {"type"}
            return original | {key: layout_of(original[key], rebuilt[key]) for key in shared}
        case list(), list() if len(original) == len(rebuilt):
            return list(map(layout_of, original, rebuilt))
        case [{"type": "text"}], str():
            return _AS_BLOCKS
    return None


def laid_out(rebuilt: Any, layout: Any) -> Any:
    match rebuilt, layout:
        case dict(), dict() if rebuilt.get("type") == layout.get("type"):
            return layout | {key: laid_out(rebuilt[key], layout.get(key)) for key in rebuilt}
        case list(), list() if len(rebuilt) == len(layout):
            return list(map(laid_out, rebuilt, layout))
        case str(), str() if rebuilt and layout == _AS_BLOCKS:
            return [{"type": "text", "text": rebuilt}]
    return rebuilt
