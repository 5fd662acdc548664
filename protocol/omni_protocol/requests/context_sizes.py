from msgspec import Struct

from omni_protocol.requests import Request


class TurnSize(Struct, kw_only=True):
    """How many tokens of one turn the model will get. They are estimates."""

    number: int | None
    """As in `ListTurns`. It is None for what stands in for earlier turns, such as a summary."""
    message: str | None
    """The id of the first of its messages that the model gets, if it has a number."""
    messages: str
    """The range of its messages, such as 4-19. It is empty if it has no number."""
    prompt: str
    prompt_tokens: int = 0
    reply_tokens: int = 0
    tool_tokens: int = 0

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.reply_tokens + self.tool_tokens


class ContextSizes(Struct, kw_only=True):
    turns: list[TurnSize]
    """They add up to the `tokens` of `GetContext`."""
    window: int


class MeasureContext(Request[ContextSizes], kw_only=True):
    """Returns the size of each turn in what the model will get, by prompt, reply and tools."""

    method = "session.context_sizes"
    effect = "reads"

    session: str | None = None
    """It may end in `@REV`."""
