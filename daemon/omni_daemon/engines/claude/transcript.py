"""The lines of Claude Code's session file, and how omni keeps what only Claude Code understands.

Beside the content blocks that omni has no type for, an `Opaque` part holds one of:

    {"line": LINE}                  context that Claude Code added, at this place in the message
    {"line": LINE, "early": true}   the same, but it came before the prompt that this one answers
    {"instead": LINE}               the form in which Claude Code sends the message it is `about`
    {"layouts": [...]}              the key order and extra keys of the message's blocks
"""

from typing import Any

from msgspec import Struct

from omni_daemon.formats.anthropic_blocks import Block
from omni_protocol.messages import Opaque, Part

KIND = "claude"
LOCAL_MODEL = "<synthetic>"
"""The model named on errors and on the output of commands, which no model wrote or gets."""

RawLine = dict[str, Any]


class Body(Struct):
    content: str | list[Any]
    id: str | None = None
    model: str | None = None


class Original(Struct, omit_defaults=True):
    """On the lines that omni writes: what it needs to read its own message back."""

    id: str
    time: float
    engine: str | None = None
    model: str | None = None
    synthetic: bool = False
    literal: bool = False


class Preserved(Struct):
    uuids: list[str] = []


class Segment(Struct, rename="camel"):
    head_uuid: str = ""
    tail_uuid: str = ""


class CompactMetadata(Struct, rename="camel"):
    preserved_messages: Preserved | None = None
    preserved_segment: Segment | None = None


class Line(Struct, rename="camel"):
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
    omni: Original | None = None


# What ties a line to one file or process, and has no effect on what the model gets.
_CIRCUMSTANCES = frozenset(
    {"parentUuid", "sessionId", "session_id", "isSidechain", "timestamp", "promptId", "slug"}
    | {"userType", "entrypoint", "cwd", "version", "gitBranch", "permissionMode"}
)


def portable(raw: RawLine) -> RawLine:
    return {key: value for key, value in raw.items() if key not in _CIRCUMSTANCES}


def held(part: Part, key: str) -> Any:
    """What the part holds under one of the keys above, or None."""
    if isinstance(part, Opaque) and isinstance(part.data, dict) and "type" not in part.data:
        return part.data.get(key)
    return None


def is_content(part: Part) -> bool:
    return not any(held(part, key) for key in ("line", "instead", "layouts"))


def layout_of(original: Block, rebuilt: Block) -> Block:
    """What `laid_out` needs to turn `rebuilt` back into `original`."""
    layout = {key: None if key in rebuilt else value for key, value in original.items()}
    if isinstance(original.get("content"), list):
        layout["content"] = []
    return layout | {"type": original["type"]}


def laid_out(block: Block, layout: Block) -> Block:
    if block.get("type") != layout["type"]:
        return block
    if layout.get("content") == [] and isinstance(text := block.get("content"), str):
        block = block | {"content": [{"type": "text", "text": text}] if text else []}
    return layout | block
