"""The parts of the Agent Client Protocol, version 1, that omni uses as a client."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from omni_protocol.messages import Attachment, Message, Part, Text
from omni_protocol.settings import McpServer

VERSION = 1
LOGIN_NEEDED = -32000

Json = dict[str, Any]

# Invisible, and unlike a space it survives trimming.
_WORD_JOINER = "\u2060"


class _Camel(Struct, rename="camel"):
    pass


class _AgentInfo(_Camel):
    version: str | None = None


class _PromptCapabilities(_Camel):
    image: bool = False
    embedded_context: bool = False


class _Capabilities(_Camel):
    prompt_capabilities: _PromptCapabilities = field(default_factory=_PromptCapabilities)


class Agent(_Camel):
    protocol_version: int
    agent_info: _AgentInfo | None = None
    agent_capabilities: _Capabilities = field(default_factory=_Capabilities)


class Choice(_Camel):
    """One value of an option, or a group of them."""

    value: str | None = None
    options: list["Choice"] = []


class Option(_Camel):
    id: str
    category: str | None = None
    current_value: Any = None
    options: list[Choice] = []

    @property
    def values(self) -> list[str]:
        choices = (each for choice in self.options for each in (choice, *choice.options))
        return [choice.value for choice in choices if choice.value is not None]


class Session(_Camel):
    session_id: str = ""
    config_options: list[Option] | None = None


class Block(_Camel):
    type: str
    text: str = ""
    data: str = ""
    mime_type: str | None = None


class ToolContent(_Camel, kw_only=True):
    type: str
    content: Block | None = None
    path: str = ""
    old_text: str | None = None
    new_text: str | None = None


class _Location(_Camel):
    path: str


class Tool(_Camel, kw_only=True):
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

    def updated(self, news: "Tool") -> "Tool":
        changes = {name: getattr(news, name) for name in self.__struct_fields__}
        return replace(self, **{name: new for name, new in changes.items() if new is not None})

    @property
    def finished(self) -> bool:
        return self.status in ("completed", "failed")


class Chunk(_Camel):
    content: Block
    meta: Json | None = field(default=None, name="_meta")


class _Cost(_Camel):
    amount: float
    currency: str


class Gauge(_Camel):
    """How full the context is, and what the whole session has cost."""

    used: int
    size: int
    cost: _Cost | None = None


class _PermissionOption(_Camel):
    option_id: str
    kind: str


class PermissionRequest(_Camel):
    tool_call: Tool
    options: list[_PermissionOption]


class _Tokens(_Camel):
    input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0
    thought_tokens: int | None = None


class Outcome(_Camel):
    stop_reason: str
    usage: _Tokens | None = None


def blocks(parts: Iterable[Part]) -> list[Json]:
    """Returns a prompt's content, with each attachment as an image."""
    return [
        {"type": "text", "text": part.text}
        if isinstance(part, Text)
        else {"type": "image", "mimeType": part.media_type, "data": part.data}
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
