"""A session's settings and usage, and the questions and answers that pass during a turn."""

import re
from typing import Literal, get_args

from msgspec import Struct

from omni_protocol.errors import OmniError

Permissions = Literal["read-only", "plan", "ask", "edits", "auto", "all"]
"""The modes, from the strictest to the most permissive."""
ThinkingLevel = Literal["off", "low", "medium", "high", "xhigh", "max"]

_NUMBERS = {
    "integer": re.compile(r"[-+]?[0-9]{1,18}"),
    "number": re.compile(r"[-+]?([0-9]{1,18}\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?"),
}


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

    def chosen(self, typed: str) -> tuple[str, ...]:
        """Returns the labels that a person meant by numbers or names, or else their own words."""
        known = {option.casefold(): option for option in self.options}
        numbered = {str(number): option for number, option in enumerate(self.options, 1)}
        if not (whole := typed.strip()):
            return ()
        if label := (known | numbered).get(whole.casefold()):
            return (label,)
        words = whole.replace(",", " ").split()
        if not all(word in numbered for word in words):
            words = [word.strip().casefold() for word in whole.split(",")]
        labels = [(known | numbered).get(word, "") for word in words]
        return tuple(dict.fromkeys(labels)) if self.multiple and words and all(labels) else (typed,)

    def check(self, labels: tuple[str, ...]) -> None:
        """Raises `OmniError` if these do not answer it."""
        if not labels and self.optional:
            return
        if not labels:
            wanted = "an answer"
        elif len(labels) > 1 and not self.multiple:
            wanted = "only one choice"
        elif self.only_options and not set(labels) <= set(self.options):
            wanted = f"one of {', '.join(self.options)}"
        elif self.expects != "text" and not _NUMBERS[self.expects].fullmatch(labels[0].strip()):
            wanted = "a whole number" if self.expects == "integer" else "a number"
        else:
            return
        raise OmniError("usage", f'"{self.text}" needs {wanted}.', "Answer it again.")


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
