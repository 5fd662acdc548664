"""pi's failures, as problems with a next step."""

import re

from omni_daemon.engines.common.errors import kind_of, quoted
from omni_protocol.errors import Problem

LOG_IN = "Run `pi auth login PROVIDER`, or set that provider's key."
NO_MODELS = "No models available"
_LIST_MODELS = "`pi --list-models` lists the models."
_NEEDS_NODE = "pi needs Node 22.19 or later. Put that first on PATH."

_STATUS = re.compile(r"(?:^|\()([45]\d\d)\b")
_NO_SUCH_MODEL = re.compile(r'Model "[^"]*" (not found|is ambiguous)|Unknown provider')


def of_provider(words: str) -> Problem:
    """pi passes on the provider's error as text, which mostly starts with the status."""
    status = int(found[1]) if (found := _STATUS.search(words[:80])) else None
    kind = "unknown_model" if status == 404 and "model" in words else kind_of(words, status)
    hints = {"not_logged_in": LOG_IN, "unknown_model": _LIST_MODELS}
    return Problem(kind, f"pi: {quoted(words)}", hints.get(kind))


def of_start(exit_problem: Problem) -> Problem:
    """pi exits if it has no model to run."""
    words = exit_problem.message
    if NO_MODELS in words:
        return Problem("not_logged_in", "pi is logged in to no provider.", LOG_IN)
    if found := _NO_SUCH_MODEL.search(words):
        return Problem("unknown_model", f"pi: {quoted(words[found.start() :])}", _LIST_MODELS)
    if "does not provide an export named" in words:
        return Problem("engine_died", "pi cannot run on this version of Node.", _NEEDS_NODE)
    return exit_problem
