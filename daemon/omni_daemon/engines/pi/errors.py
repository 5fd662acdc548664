"""pi's failures, as problems with a next step."""

import re
from contextlib import suppress

from omni_daemon.engines.common.errors import quoted
from omni_daemon.engines.common.refusals import kind_of_refusal
from omni_daemon.engines.common.reset_times import reset_time
from omni_protocol.decoding import decode_json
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
    kind = kind_of_refusal(words, status)
    hints = {"not_logged_in": LOG_IN, "unknown_model": _LIST_MODELS}
    resets_at = reset_time(words) if kind == "rate_limit" else None
    return Problem(
        kind, f"pi: {quoted(_without_json(words))}", hints.get(kind), resets_at=resets_at
    )


def _without_json(words: str) -> str:
    start, brace, rest = words.partition("{")
    with suppress(ValueError):
        match decode_json((brace + rest).encode(), dict[str, object]):
            case {"error": {"message": str(message)}}:
                return start + message
    return words


def of_start(exit_problem: Problem) -> Problem:
    """pi exits if it has no model to run."""
    words = exit_problem.message
    if NO_MODELS in words:
        return Problem("not_logged_in", "pi is logged in to no provider.", LOG_IN)
    if found := _NO_SUCH_MODEL.search(words):
        reason = words[found.start() :].partition(" Use --list-models")[0]
        return Problem("unknown_model", f"pi: {quoted(reason)}", _LIST_MODELS)
    if "does not provide an export named" in words:
        return Problem("engine_died", "pi cannot run on this version of Node.", _NEEDS_NODE)
    return exit_problem
