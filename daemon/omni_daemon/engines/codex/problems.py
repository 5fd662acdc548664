"""Codex's failures, in terms that a user can act on."""

import re

from omni_daemon.engines.codex.items import Json
from omni_daemon.engines.peer import Fault
from omni_protocol.errors import ErrorKind, OmniError, Problem

TESTED_VERSION = "0.177.4"
# In older releases, histories differ from what omni reports, and prompts reach Codex's log.
OLDEST_VERSION = (0, 165)
INSTALL = f"Run `npm install -g @openai/codex@{TESTED_VERSION}`."
LOG_IN = "Run `codex login`, or set the key that your provider in Codex's config.toml names."

_HINTS: dict[ErrorKind, str] = {
    "not_logged_in": LOG_IN,
    "rate_limit": "Wait, then run `omni retry`.",
    "unknown_model": "Choose another with `omni retry --model MODEL`.",
    "context_too_long": "Shorten the history with `omni edit-history`, then run `omni retry`.",
    "reasoning_refused": "Run `omni retry`.",
    "provider": "Check the network and the provider, then run `omni retry`.",
}
_BY_STATUS: dict[int | None, ErrorKind] = {401: "not_logged_in", 429: "rate_limit"}
# Matched against the error's code and then its message, since many codes are just "other".
_BY_WORDS: dict[ErrorKind, str] = {
    "reasoning_refused": r"invalid_encrypted_content|encrypted content|required 'reasoning' item",
    "context_too_long": r"contextWindowExceeded|context_length_exceeded",
    "unknown_model": r"modelNotFound|model_not_found|model is not supported",
    "not_logged_in": r"^unauthorized|Missing environment variable",
    "rate_limit": r"LimitExceeded",
}


def turn_problem(error: Json) -> Problem:
    code, status = error.get("codexErrorInfo") or "", None
    if isinstance(code, dict):
        ((code, details),) = code.items()
        status = details.get("httpStatusCode")
    message = describe(error)
    matches = (kind for kind, words in _BY_WORDS.items() if re.search(words, f"{code} {message}"))
    kind = next(matches, _BY_STATUS.get(status, "provider"))
    return Problem(kind, f"Codex: {message}", _HINTS[kind])


def describe(error: Json) -> str:
    return ": ".join(filter(None, (error.get("message"), error.get("additionalDetails"))))


def call_error(method: str, fault: Fault) -> OmniError:
    message = f"Codex: {fault.message}"
    if fault.code == -32601 or f"unknown variant `{method}`" in message:
        return lacking(f"`{method}`")
    if "sandbox helper" in message:
        hint = "Codex's sandbox cannot start here. It needs bubblewrap and user namespaces."
        return OmniError("unsupported", message, hint)
    if "configuration" in message:
        return OmniError("config", message, "Correct Codex's own config.toml.")
    return OmniError("provider", message, "`omni doctor` checks it.")


def lacking(what: str) -> OmniError:
    message = f"This version of Codex lacks {what}. omni is tested with {TESTED_VERSION}."
    return OmniError("unsupported", message, INSTALL)
