"""The lines that Claude Code prints, as far as omni reads them."""

from typing import Any

from msgspec import Struct, field

from omni_daemon.engines.claude.permissions import ToolRequest


class ModelUsage(Struct, rename="camel", kw_only=True):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0
    context_window: int | None = None


class Output(Struct, kw_only=True):
    """One struct serves all types, so that a line is decoded once. Unknown types are common."""

    type: str
    subtype: str | None = None
    uuid: str | None = None
    session_id: str | None = None
    parent_tool_use_id: str | None = None
    """This is set on every line that comes from a subagent."""
    # stream_event
    event: dict[str, Any] | None = None
    # assistant, user
    message: Any = None
    error: Any = None
    api_error: Any = None
    # transcript_mirror
    entries: list[dict[str, Any]] = []
    # control_request, control_cancel_request, control_response
    request_id: str = ""
    request: ToolRequest | None = None
    response: Any = None
    # system
    status: Any = None
    content: Any = None
    description: Any = None
    tasks: list[Any] = []
    task_id: str = ""
    summary: Any = None
    output_file: Any = None
    permission_mode: Any = field(default=None, name="permissionMode")
    retry_delay_ms: float = 0
    fallback_model: str | None = None
    compact_error: str | None = None
    # command_lifecycle
    command_uuid: str | None = None
    state: Any = None
    # result
    is_error: bool = False
    result: Any = None
    errors: list[Any] = []
    terminal_reason: str | None = None
    total_cost_usd: float | None = None
    model_usage_since_last_result: dict[str, ModelUsage] = {}
    user_message_uuids: list[str] = []
    origin: Any = None

    @property
    def text(self) -> str:
        """What a result says."""
        return str(self.result or "; ".join(map(str, self.errors)))
