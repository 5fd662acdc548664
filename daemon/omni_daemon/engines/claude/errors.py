"""Claude Code's failures as problems that a user can act on."""

import re

from omni_protocol.errors import OmniError, Problem

TESTED_VERSION = "2.1.358"
LOG_IN = "Run `claude auth login`, or set ANTHROPIC_API_KEY."
_UPDATE = (
    f"omni is tested with Claude Code {TESTED_VERSION}. `claude install {TESTED_VERSION}` gets it."
)


def turn_problem(code: str | None, text: str) -> Problem:
    """`code` is the error that Claude Code named, or else its reason for ending the turn."""
    match code:
        case "authentication_failed" | "oauth_org_not_allowed":
            message = f"Claude Code is not logged in, or its login was refused: {text}"
            return Problem("not_logged_in", message, LOG_IN)
        case "rate_limit" | "billing_error":
            return Problem("rate_limit", f"Claude reached a limit: {text}")
        case "model_not_found":
            return Problem("unknown_model", text, "Claude Code knows opus, sonnet and haiku.")
        case "prompt_too_long" | "blocking_limit":
            return Problem("context_too_long", f"The conversation is too long: {text}")
    return Problem("provider", f"Claude Code could not finish: {text}")


def unsupported(what: str) -> OmniError:
    return OmniError("unsupported", f"This version of Claude Code {what}.", _UPDATE)


def explained(death: OmniError, last_words: str) -> OmniError:
    if flag := re.search(r"unknown option '([\w-]+)", last_words):
        return unsupported(f"lacks {flag[1]}, which omni needs")
    return death
