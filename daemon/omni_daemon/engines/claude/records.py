"""The lines of Claude Code's session file, and how omni keeps what only Claude Code understands.

Beside the content blocks that omni has no type for, an `Opaque` part holds one of:

    {"line": LINE}                  context that Claude Code added, at this place in the message
    {"line": LINE, "early": true}   the same, but it came before the prompt that this one answers
    {"instead": LINE}               the form in which Claude Code sends the message it is `about`
    {"layout": [...]}               the key order and extra keys of the message's blocks
    {"state": {...}}                what has changed in Claude Code's state: see state.py

An expansion of a prompt holds a "line" too: see expansions.py.
"""

from typing import Any

import msgspec
from msgspec import Struct

from omni_daemon.engines.common.metadata import Metadata
from omni_protocol.messages import Opaque, Part, expansion_of

KIND = "claude"
LOCAL_MODEL = "<synthetic>"
"""The model named on errors and on the output of commands, which no model wrote or gets."""

_AS_BLOCKS = "blocks"

RawLine = dict[str, Any]


class Body(Struct):
    content: str | list[Any]
    id: str | None = None
    model: str | None = None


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
    if (expansion := expansion_of(part)) and expansion.engine == KIND:
        return expansion.record if key == "line" else None
    if not (isinstance(part, Opaque) and isinstance(part.data, dict)) or "type" in part.data:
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
    is_held = any(held(part, key) for key in ("line", "instead", "layout", "state"))
    return not (is_held or expansion_of(part))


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
