"""What an agent's error means. The protocol has a code only for a missing login."""

from contextlib import suppress
from typing import Any

from omni_daemon.engines.common.errors import kind_of, quoted
from omni_daemon.engines.common.reset_times import reset_time
from omni_protocol.acp import LOGIN_NEEDED
from omni_protocol.decoding import decode_json
from omni_protocol.errors import Problem
from omni_protocol.framing import ForeignFault


def problem_of(fault: ForeignFault, name: str, login_hint: str) -> Problem:
    words = _words(fault)
    # Gemini CLI uses HTTP statuses as codes. Other agents only quote their provider.
    kind = "not_logged_in" if fault.code == LOGIN_NEEDED else kind_of(words, fault.code)
    return Problem(
        kind,
        f"{name}: {quoted(words)}",
        login_hint if kind == "not_logged_in" else None,
        resets_at=reset_time(words) if kind == "rate_limit" else None,
    )


def _words(fault: ForeignFault) -> str:
    words = fault.message
    if isinstance(fault.data, dict) and isinstance(details := fault.data.get("details"), str):
        words = details
    with suppress(ValueError, LookupError, TypeError):
        words = str(decode_json(words.encode(), dict[str, Any])["error"]["message"])
    return words
