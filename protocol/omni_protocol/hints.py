"""The next step after an error, with the commands in it as data.

The daemon words a hint for the command line. The chat and an editor put their own commands in.
"""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

Verb = Literal[
    "context",
    "edit-history",
    "interrupt",
    "ls",
    "queue",
    "redo",
    "rerun",
    "retry",
    "set",
    "show",
    "undo",
    "unpause",
    "wait",
]
"""The commands that a front end other than the command line may have its own form of."""


class Suggestion(Struct, frozen=True, omit_defaults=True):
    """A command that a hint names."""

    verb: Verb
    session: str | None = None
    options: tuple[str, ...] = ()
    """The words that follow the session on a command line, such as ("-e", "codex")."""

    def __str__(self) -> str:
        words = ("omni", self.verb, self.session, *self.options)
        return f"`{' '.join(filter(None, words))}`"


class Hint:
    """For example: Hint("Use ", Suggestion("wait", session_id), " first.")"""

    def __init__(self, *parts: str | Suggestion) -> None:
        self.text = "".join(map(str, parts))
        self.suggestions = tuple(part for part in parts if isinstance(part, Suggestion))


def reworded(
    hint: str,
    suggestions: tuple[Suggestion, ...],
    session_id: str,
    wording: Callable[[Suggestion], str | None],
) -> str:
    """Puts a front end's own commands into a hint, for the session that it has on screen.

    A command keeps its form if it names another session, or if `wording` returns None for it.
    """
    for suggestion in suggestions:
        if suggestion.session in (None, session_id) and (own := wording(suggestion)):
            hint = hint.replace(str(suggestion), own)
    return hint
