"""Words the daemon's hints with omni's commands in an editor."""

from omni_protocol.errors import Problem
from omni_protocol.hints import Hint, Suggestion, reworded

_COMMANDS: dict[tuple[str, ...], str] = {
    ("redo",): "`/omni-redo`",
    ("rerun",): "`/omni-rerun`",
    ("retry",): "`/omni-retry`",
    ("show",): "`/omni-history`",
    ("undo",): "`/omni-undo`",
}


def in_editor_words(problem: Problem, session_id: str) -> Problem:
    hint = reworded(problem.hint or "", problem.suggestions, session_id, _command)
    return problem.with_hint(hint or None)


def hint_for_editor(hint: Hint, session_id: str) -> str:
    return reworded(hint.text, hint.suggestions, session_id, _command)


def _command(suggestion: Suggestion) -> str | None:
    return _COMMANDS.get((suggestion.verb, *suggestion.options))
