"""Codex's failures, in terms that a user can act on."""

import re

from omni_daemon.engines.codex.records import Json
from omni_daemon.engines.common.errors import kind_of
from omni_protocol.errors import OmniError, Problem
from omni_protocol.framing import ForeignFault

TESTED_VERSION = "0.177.4"
# In older releases, histories differ from what omni reports, and prompts reach Codex's log.
_OLDEST_VERSION = (0, 165)
INSTALL = f"Run `npm install -g @openai/codex@{TESTED_VERSION}`."
LOG_IN = "Run `codex login`, or set the key that your provider in Codex's config.toml names."

_REASONING_REFUSED = re.compile(
    r"encrypted.content|required ('reasoning'|following) item|Items are not persisted"
    r"|input\[\d+\]\.(id'|content': array too long)"
)
_ATTACHMENT_REFUSED = re.compile(
    r"invalid.(base64.)?image|image_parse_error|not represent a valid image|unsupported.image"
    r"|not support image|image input is not supported",
    re.IGNORECASE,
)
# Codex reads AGENTS.md through a sandboxed helper. If that dies before Codex has written to it,
# all that Codex reports is the broken pipe.
_SANDBOX_FAILED = re.compile(r"sandbox helper|AGENTS\.md .*Broken pipe")


def turn_problem(error: Json) -> Problem:
    code, status = error.get("codexErrorInfo") or "", None
    if isinstance(code, dict):
        ((code, details),) = code.items()
        status = details.get("httpStatusCode")
    message = describe(error)
    kind = kind_of(words := f"{code} {message}", status)
    if _REASONING_REFUSED.search(words):
        kind = "reasoning_refused"
    elif _ATTACHMENT_REFUSED.search(words):
        kind = "attachment_refused"
    elif "Missing environment variable" in message:
        kind = "not_logged_in"
    return Problem(kind, f"Codex: {message}", LOG_IN if kind == "not_logged_in" else None)


def describe(error: Json) -> str:
    return ": ".join(filter(None, (error.get("message"), error.get("additionalDetails"))))


def call_error(method: str, fault: ForeignFault) -> OmniError:
    message = f"Codex: {fault.message}"
    if fault.code == -32601 or f"unknown variant `{method}`" in message:
        return lacking(f"`{method}`")
    if _SANDBOX_FAILED.search(message):
        hint = "Codex's sandbox cannot start here. It needs bubblewrap and user namespaces."
        return OmniError("unsupported", message, hint)
    if "configuration" in message:
        return OmniError("config", message, "Correct Codex's own config.toml.")
    return OmniError("provider", message, "`omni doctor` checks it.")


def require_recent(version: str) -> None:
    if tuple(map(int, re.findall(r"\d+", version))) < _OLDEST_VERSION:
        raise lacking(f"what keeps a history exact (it is {version})")


def lacking(what: str) -> OmniError:
    message = f"This version of Codex lacks {what}. omni is tested with {TESTED_VERSION}."
    return OmniError("unsupported", message, INSTALL)
