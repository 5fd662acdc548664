"""Claude Code's failures as problems that a user can act on."""

import re

from msgspec import Struct

from omni_daemon.engines.common.errors import quoted
from omni_protocol.errors import ErrorKind, OmniError, Problem

TESTED_VERSION = "2.1.358"
LOG_IN = "Run `claude auth login`, or set ANTHROPIC_API_KEY."
_UPDATE = (
    f"omni is tested with Claude Code {TESTED_VERSION}. `claude install {TESTED_VERSION}` gets it."
)
_BY_CODE: dict[str | None, ErrorKind] = {
    "authentication_failed": "not_logged_in",
    "oauth_org_not_allowed": "not_logged_in",
    "rate_limit": "rate_limit",
    "billing_error": "rate_limit",
    "model_not_found": "unknown_model",
    "prompt_too_long": "context_too_long",
    "blocking_limit": "context_too_long",
    "request_too_large": "context_too_long",
    "image_error": "attachment_refused",
    "media_removed": "attachment_refused",
    "tool_history_mismatch": "shape_refused",
}
# For a refusal that Claude Code has no name for. The first match counts.
_BY_WORDS: dict[ErrorKind, str] = {
    "reasoning_refused": r"signature|`(redacted_)?thinking`|thinking block",
    "context_too_long": r"context.?(length|size|window|limit)|(prompt|input) is too long",
    "attachment_refused": r"\b(image|pdf|document)s?\b",
    "shape_refused": r"\bmessages[.:]|tool_(use|result|reference)|content blocks?\b|\broles?\b",
}
_PROVIDERS_WORDS = re.compile(r'"message": ?"((?:[^"\\]|\\.)*)"')


class Failure(Struct, kw_only=True):
    codes: tuple[str | None, ...]
    """Claude Code's names for it, the most exact first."""
    text: str
    details: str = ""
    """The API's own answer, where Claude Code has put it in other words."""
    has_attachments: bool = False
    resets_at: float | None = None
    """When the account's usage limit ends, if it has been reached."""


def turn_problem(failure: Failure) -> Problem:
    found = _PROVIDERS_WORDS.search(failure.details)
    text, cause = failure.text, quoted(found[1] if found else failure.details or failure.text)
    match kind := _kind_of(failure):
        case "not_logged_in":
            message = f"Claude Code is not logged in, or its login was refused: {text}"
            return Problem(kind, message, LOG_IN)
        case "rate_limit":
            return Problem(kind, f"Claude reached a limit: {text}", resets_at=failure.resets_at)
        case "unknown_model":
            return Problem(kind, text, "Claude Code knows opus, sonnet and haiku.")
        case "context_too_long":
            return Problem(kind, f"The conversation is too long: {cause}")
        case "provider":
            return Problem(kind, f"Claude Code could not finish: {text}")
    return Problem(kind, f"Claude refused the request: {cause}")


def _kind_of(failure: Failure) -> ErrorKind:
    if "request_too_large" in failure.codes and failure.has_attachments:
        return "attachment_refused"  # The limit is on bytes, most of which they take.
    kinds = [_BY_CODE[code] for code in failure.codes if code in _BY_CODE]
    if re.match(r"(API Error: )?400\b", words := failure.details or failure.text):
        kinds += (kind for kind, signs in _BY_WORDS.items() if re.search(signs, words, re.I))
    return kinds[0] if kinds else "provider"


def unsupported(what: str) -> OmniError:
    return OmniError("unsupported", f"This version of Claude Code {what}.", _UPDATE)


def explained(death: OmniError, last_words: str) -> OmniError:
    if flag := re.search(r"unknown option '([\w-]+)", last_words):
        return unsupported(f"lacks {flag[1]}, which omni needs")
    return death
