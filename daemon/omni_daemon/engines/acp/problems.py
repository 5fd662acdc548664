"""What an agent's error means. The protocol has a code only for a missing login."""

import re
from contextlib import suppress
from typing import Any

from omni_daemon.decoding import decode
from omni_daemon.engines.acp.wire import LOGIN_NEEDED
from omni_daemon.engines.peer import Fault
from omni_protocol.errors import ErrorKind, Problem

RETRY = "Try again with `omni retry`."
SLIM = "Slim the history with `omni edit-history`, then run `omni retry`."
OTHER_MODEL = "Choose another with `omni retry --model NAME`."

_SHOWN_CHARACTERS = 600

# Gemini CLI uses HTTP statuses as codes. Other agents only quote their provider.
_SIGNS: dict[ErrorKind, str] = {
    "rate_limit": r"\b429\b|rate.?limit|quota|resource.exhausted|too many requests",
    "not_logged_in": rf"^{LOGIN_NEEDED}\b|\b401\b|unauth|api.?key|authenticat|credential",
    "context_too_long": r"exceeds the maximum number of tokens|context.?(length|window|overflow)",
    "unknown_model": r"\bmodels?\b.{0,200}not.found|entity was not found",
}


def problem_of(fault: Fault, name: str, login_hint: str) -> Problem:
    words = _words(fault)
    evidence = f"{fault.code} {words}"
    found = (kind for kind, sign in _SIGNS.items() if re.search(sign, evidence, re.IGNORECASE))
    kind: ErrorKind = next(found, "provider")
    hints = {
        "rate_limit": "Wait, then run `omni retry`.",
        "not_logged_in": login_hint,
        "context_too_long": SLIM,
        "unknown_model": OTHER_MODEL,
    }
    return Problem(kind, f"{name}: {words[:_SHOWN_CHARACTERS]}", hints.get(kind, RETRY))


def _words(fault: Fault) -> str:
    words = fault.message
    if isinstance(fault.data, dict) and isinstance(details := fault.data.get("details"), str):
        words = details
    with suppress(ValueError, LookupError, TypeError):
        words = str(decode(words.encode(), dict[str, Any])["error"]["message"])
    return " ".join(words.split())
