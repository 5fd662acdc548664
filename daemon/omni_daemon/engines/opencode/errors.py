"""What opencode's errors mean."""

import re

from omni_daemon.engines.common.errors import quoted
from omni_daemon.engines.common.refusals import kind_of_refusal
from omni_daemon.engines.common.reset_times import reset_time
from omni_daemon.engines.opencode.records import Fault
from omni_protocol.errors import ErrorKind, Problem

TESTED_VERSION = "1.19.5"
LOG_IN = "Run `opencode auth login`."
OVERFLOW = "ContextOverflowError"

_BY_NAME: dict[str, ErrorKind] = {
    OVERFLOW: "context_too_long",
    "ProviderAuthError": "not_logged_in",
}
_BAD_FILE = re.compile(r"Config(?: file at|uration is invalid at) (\S+)|JSONC Input|--- End ---")


def _bad_settings(path: str | None) -> Problem:
    """opencode's own message may quote the whole file, with its keys, and problems are stored."""
    hint = "`opencode debug config` says what is wrong."
    return Problem("config", f"opencode cannot use {path or 'its settings'}.", hint)


def of_start(exit_problem: Problem) -> Problem:
    found = _BAD_FILE.search(exit_problem.message)
    return _bad_settings(found[1]) if found else exit_problem


def problem_of(fault: Fault) -> Problem:
    if fault.name.startswith("Config"):
        return _bad_settings(fault.data.get("path"))
    words = str(fault.data.get("message") or fault.name)
    status = fault.data.get("statusCode")
    kind = _BY_NAME.get(fault.name) or kind_of_refusal(words, status)
    if kind == "provider":
        kind = kind_of_refusal(quoted(str(fault.data.get("responseBody", ""))), status)
    return Problem(
        kind,
        f"opencode: {quoted(words)}",
        LOG_IN if kind == "not_logged_in" else None,
        resets_at=reset_time(words) if kind == "rate_limit" else None,
    )
