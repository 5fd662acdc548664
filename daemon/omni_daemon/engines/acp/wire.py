"""The parts of the Agent Client Protocol, version 1, that omni uses as a client."""

from collections.abc import Iterable
from typing import Any

from msgspec import field
from msgspec.structs import replace

from omni_protocol.acp import Camel, Json, image_block, text_block
from omni_protocol.messages import Attachment, Message, Part, Text
from omni_protocol.settings import McpServer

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
    options: list["Choice"] = []


class Option(Camel):
    id: str
    category: str | None = None
    current_value: Any = None
    options: list[Choice] = []

    @property
    def values(self) -> list[str]:
        choices = (each for choice in self.options for each in (choice, *choice.options))
        return [choice.value for choice in choices if choice.value is not None]


class _Models(Camel):
    current_model_id: str = ""


class Session(Camel):
    session_id: str = ""
    config_options: list[Option] | None = None
    models: _Models | None = None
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
