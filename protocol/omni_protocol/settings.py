"""A session's settings and usage, and the questions and answers that pass during a turn."""

from typing import Literal, get_args

from msgspec import Struct

Permissions = Literal["read-only", "plan", "ask", "edits", "auto", "all"]
"""The modes, from the strictest to the most permissive."""
ThinkingLevel = Literal["off", "low", "medium", "high", "xhigh", "max"]


def is_stricter(mode: Permissions, than: Permissions) -> bool:
    modes = get_args(Permissions)
    return modes.index(mode) < modes.index(than)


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
    """A question from the model, or one field of an MCP server's form."""

    text: str
    options: tuple[str, ...] = ()
    descriptions: tuple[str, ...] = ()
    """There is one for each option, or none at all."""
    header: str = ""
    """A short title."""
    multiple: bool = False
    """Several options may be chosen."""
    only_options: bool = False
    """A reply in the user's own words is refused."""
    optional: bool = False
    """An empty reply leaves it unanswered."""
    expects: Literal["text", "number", "integer"] = "text"


class Answer(Struct, frozen=True, omit_defaults=True):
    allow: bool
    for_session: bool = False
    reason: str | None = None
    """Why it was denied. The model is told."""
    replies: tuple[str, ...] = ()
    """There is one reply for each question. Several choices are labels or numbers, with commas."""
    choices: tuple[tuple[str, ...], ...] = ()
    """The labels chosen for each question. It may be given in place of `replies`."""
    plan: str | None = None
    """The text of a plan that is approved with changes."""
    permissions: Permissions | None = None
    """The mode in which an approved plan is carried out. The default is `Session.after_plan`."""
