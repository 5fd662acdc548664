"""The forms in which pi stores a history. Its live events hold the same messages."""

from typing import Any

from msgspec import Struct

from omni_daemon.engines.common.metadata import Metadata

KIND = "pi"


class Camel(Struct, rename="camel", omit_defaults=True):
    pass


class Block(Camel):
    """One piece of a message: text, thinking, an image or a tool call."""

    type: str
    text: str = ""
    thinking: str = ""
    data: str = ""
    mime_type: str = ""
    id: str = ""
    name: str = ""
    arguments: dict[str, Any] | None = None
    thinking_signature: str | None = None
    text_signature: str | None = None
    thought_signature: str | None = None
    namespace: str | None = None
    redacted: bool = False


Content = str | list[Block] | None


class Cost(Camel):
    total: float | None = None


class Tokens(Camel):
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: Cost | None = None

    @property
    def request(self) -> int:
        return self.input + self.cache_read + self.cache_write


class Record(Camel):
    """A message of any role."""

    role: str
    content: Content = None
    timestamp: float | None = None
    """In milliseconds."""
    api: str = ""
    provider: str = ""
    model: str = ""
    usage: Tokens | None = None
    stop_reason: str = ""
    error_message: str = ""
    tool_call_id: str = ""
    is_error: bool = False
    # These belong to a command that the user ran with `!`.
    command: str = ""
    output: str = ""
    exit_code: int | None = None
    cancelled: bool = False
    truncated: bool = False
    full_output_path: str | None = None
    exclude_from_context: bool = False
    omni: Metadata | None = None

    @property
    def has_failed(self) -> bool:
        """pi keeps such a reply in its file, but never sends it."""
        return self.stop_reason in ("error", "aborted")


class Replacement(Camel):
    content: Content = None


class Line(Camel):
    """A session file's header, or one entry of its tree."""

    type: str
    id: str | None = None
    parent_id: str | None = None
    timestamp: str | None = None
    version: int = 1
    cwd: str | None = None
    message: Record | None = None
    content: Content = None
    summary: str = ""
    first_kept_entry_id: str | None = None
    first_kept_entry_index: int | None = None
    target_id: str | None = None
    replacement: Replacement | None = None
    provider: str | None = None
    model_id: str | None = None
    name: str | None = None


class Origin(Struct):
    """What pi needs to send a reply's reasoning again. It is kept in an `Opaque` part."""

    api: str
    provider: str
    model: str
    extras: list[dict[str, Any]]
    """For each of the reply's other parts, the fields of its block that omni has no place for."""
