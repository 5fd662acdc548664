"""The parts of the Agent Client Protocol, version 1, that omni uses as a client."""

from collections.abc import Iterable
from typing import Any

from msgspec import field
from msgspec.structs import replace

from omni_protocol.acp import Camel, Json, image_block, text_block
from omni_protocol.messages import Attachment, Message, Part, Text
from omni_protocol.settings import McpServer
from omni_protocol.views import EngineCommand

# Invisible, and unlike a space it survives trimming.
_WORD_JOINER = "\u2060"


class _AgentInfo(Camel):
    name: str | None = None
    version: str | None = None


class _PromptCapabilities(Camel):
    image: bool = False
    embedded_context: bool = False


class _Capabilities(Camel):
    prompt_capabilities: _PromptCapabilities = field(default_factory=_PromptCapabilities)


class Agent(Camel):
    protocol_version: int
    agent_info: _AgentInfo | None = None
    agent_capabilities: _Capabilities = field(default_factory=_Capabilities)


class Choice(Camel):
    """One value of an option, or a group of them."""

    value: str | None = None
    name: str = ""
    description: str | None = None
    options: list["Choice"] = []


class Option(Camel):
    id: str
    category: str | None = None
    current_value: Any = None
    options: list[Choice] = []

    @property
    def choices(self) -> dict[str, Choice]:
        choices = (each for choice in self.options for each in (choice, *choice.options))
        return {choice.value: choice for choice in choices if choice.value is not None}


class _Model(Camel):
    model_id: str
    name: str = ""
    description: str | None = None


class _Models(Camel):
    current_model_id: str = ""
    available_models: list[_Model] = []


class _Mode(Camel):
    id: str


class Modes(Camel):
    current_mode_id: str = ""
    available_modes: list[_Mode] = []


class Command(Camel):
    name: str
    description: str = ""
    input: Json | None = None

    @property
    def for_menu(self) -> EngineCommand:
        hint = str((self.input or {}).get("hint") or "")
        return EngineCommand(name=f"/{self.name}", description=self.description, argument_hint=hint)


class Form(Camel):
    message: str
    requested_schema: Json
    tool_call_id: str | None = None


class Session(Camel):
    session_id: str = ""
    config_options: list[Option] | None = None
    models: _Models | None = None
    modes: Modes | None = None
    meta: Json | None = field(default=None, name="_meta")


class Block(Camel):
    type: str
    text: str = ""
    data: str = ""
    mime_type: str | None = None


class ToolContent(Camel, kw_only=True):
    type: str
    content: Block | None = None
    path: str = ""
    old_text: str | None = None
    new_text: str | None = None


class _Location(Camel):
    path: str


class Tool(Camel, kw_only=True):
    """A tool call, or the fields of one that have changed."""

    tool_call_id: str
    name: str | None = None
    title: str | None = None
    kind: str | None = None
    status: str | None = None
    content: list[ToolContent] | None = None
    locations: list[_Location] | None = None
    raw_input: Any = None
    raw_output: Any = None
    meta: Json | None = field(default=None, name="_meta")

    def updated(self, news: "Tool") -> "Tool":
        changes = {name: getattr(news, name) for name in self.__struct_fields__}
        return replace(self, **{name: new for name, new in changes.items() if new is not None})

    @property
    def text(self) -> str:
        return "\n".join(item.content.text for item in self.content or () if item.content)

    @property
    def finished(self) -> bool:
        return self.status in ("completed", "failed")


class Chunk(Camel):
    content: Block
    meta: Json | None = field(default=None, name="_meta")


class _Cost(Camel):
    amount: float
    currency: str


class UsageUpdate(Camel):
    """How full the context is, and what the whole session has cost."""

    used: int
    size: int
    cost: _Cost | None = None


class _PermissionOption(Camel):
    option_id: str
    kind: str


class PermissionRequest(Camel):
    tool_call: Tool
    options: list[_PermissionOption]


class _Tokens(Camel):
    input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0
    thought_tokens: int | None = None


class Outcome(Camel):
    stop_reason: str
    usage: _Tokens | None = None


def blocks(parts: Iterable[Part]) -> list[Json]:
    """Returns a prompt's content, with each attachment as an image."""
    return [
        text_block(part.text) if isinstance(part, Text) else image_block(part.media_type, part.data)
        for part in parts
        if isinstance(part, Text | Attachment)
    ]


def mcp_servers(servers: Iterable[McpServer]) -> list[Json]:
    return [
        {
            "name": server.name,
            "command": server.command,
            "args": server.args,
            "env": [{"name": name, "value": value} for name, value in server.env.items()],
        }
        for server in servers
    ]


def as_plain_text(prompt: Message) -> Message:
    """Keeps a prompt from being taken as a command, for which the protocol has no flag."""
    parts = list(prompt.parts)
    index, text = next((i, part.text) for i, part in enumerate(parts) if isinstance(part, Text))
    parts[index] = Text(_WORD_JOINER + text)
    return replace(prompt, parts=tuple(parts))
