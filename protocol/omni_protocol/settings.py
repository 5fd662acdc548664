"""A session's settings and usage, and the questions and answers that pass during a turn."""

from typing import Literal

from msgspec import Struct

Permissions = Literal["read-only", "ask", "edits", "all"]
ThinkingLevel = Literal["off", "low", "medium", "high", "xhigh", "max"]


class McpServer(Struct, frozen=True):
    """An MCP server on standard input and output, beside those in the engine's own settings."""

    name: str
    command: str
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}


class Settings(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """A change of settings. A field that is left out stays as it is, or takes its default."""

    engine: str | None = None
    model: str | None = None
    thinking: ThinkingLevel | None = None
    permissions: Permissions | None = None
    cwd: str | None = None
    name: str | None = None
    system: str | None = None
    """Instructions added to the engine's own."""


class Usage(Struct, frozen=True, omit_defaults=True):
    input_tokens: int = 0
    """This includes the cached tokens."""
    output_tokens: int = 0
    cost: float | None = None
    """The cost in US dollars, if the engine reports it."""

    def __add__(self, other: "Usage") -> "Usage":
        costs = [usage.cost for usage in (self, other) if usage.cost is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            sum(costs) if costs else None,
        )


class Question(Struct, frozen=True):
    text: str
    options: tuple[str, ...] = ()


class Answer(Struct, frozen=True, omit_defaults=True):
    allow: bool
    for_session: bool = False
    reason: str | None = None
    """Why it was denied. The model is told."""
    replies: tuple[str, ...] = ()
    """There is one reply for each question."""
