"""Words the daemon's hints with the chat's own commands."""

from omni_protocol.errors import Problem
from omni_protocol.hints import Suggestion, reworded

_COMMANDS = {
    ("edit-history",): "`:plan`",
    ("interrupt",): "Esc",
    ("ls",): "`:switch`",
    ("queue",): "`:queue`",
    ("queue", "--release"): "`:release`",
    ("redo",): "`:redo`",
    ("rerun",): "`:rerun`",
    ("retry",): "`:retry`",
    ("undo",): "`:undo`",
    ("unpause",): "`:release`",
}
_SETTINGS = {"-e": "engine", "--model": "model", "--permissions": "permissions"}


def in_chat_words(problem: Problem, session_id: str) -> Problem:
    hint = reworded(problem.hint or "", problem.suggestions, session_id, _command)
    return problem.with_hint(hint or None)


def _command(suggestion: Suggestion) -> str | None:
    match suggestion.verb, suggestion.options:
        case "set", (flag, value) if flag in _SETTINGS:
            return f"`:set {_SETTINGS[flag]} {value}`"
        case "retry", (flag, value) if flag in _SETTINGS:
            return f"`:set {_SETTINGS[flag]} {value}` and then `:retry`"
    return _COMMANDS.get((suggestion.verb, *suggestion.options))
