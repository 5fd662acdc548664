"""The lines that Claude Code prints, as far as omni reads them."""

from typing import Any

from msgspec import Struct, field


class Request(Struct, kw_only=True):
    """What Claude Code asks of omni: a permission, a hook's verdict or an MCP server's form."""

    subtype: str
    input: dict[str, Any] = {}
    # hook_callback
    callback_id: str = ""
    # can_use_tool
    tool_name: str = ""
    tool_use_id: str | None = None
    agent_id: str | None = None
    description: str | None = None
    decision_reason_type: str | None = None
    """This is set if a rule, a sensitive file or another directory caused the request."""
    suppress_always_allow_rule: bool = False
    auto_mode_unchecked: bool = False
    requires_user_interaction: bool = False
    permission_suggestions: list[dict[str, Any]] | None = None
    # elicitation
    mcp_server_name: str = ""
    message: Any = None
    url: str | None = None
    requested_schema: dict[str, Any] | None = None

    @property
    def is_form(self) -> bool:
        return self.subtype == "elicitation"

    @property
    def is_plan(self) -> bool:
        return self.tool_name == "ExitPlanMode"

    @property
    def is_for_once(self) -> bool:
        """Claude Code would not let an earlier answer stand for this one."""
        needs_a_person = self.auto_mode_unchecked or self.requires_user_interaction
        return needs_a_person or self.suppress_always_allow_rule


class ModelUsage(Struct, rename="camel", kw_only=True):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0
    context_window: int | None = None
    cost: float | None = field(default=None, name="costUSD")
    cost_basis: str = ""
    """It is "unknown" if Claude Code has no price for the model, and took another's."""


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
    agent_id: Any = None
    # transcript_mirror
    entries: list[dict[str, Any]] = []
    # control_request, control_cancel_request, control_response
    request_id: str = ""
    request: Request | None = None
    response: Any = None
    # system
    status: Any = None
    content: Any = None
    description: Any = None
    tasks: list[Any] = []
    task_id: str = ""
    task_type: Any = None
    tool_use_id: Any = None
    parent_task_id: Any = None
    is_backgrounded: Any = None
    ambient: Any = None
    prompt: Any = None
    patch: Any = None
    usage: Any = None
    commands: Any = None
    summary: Any = None
    output_file: Any = None
    permission_mode: Any = field(default=None, name="permissionMode")
    retry_delay_ms: float = 0
    fallback_model: str | None = None
    compact_error: str | None = None
    # rate_limit_event
    rate_limit_info: Any = None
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
