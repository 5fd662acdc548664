"""What each provider refuses in a request, with its own status and words."""

from collections.abc import Callable

from omni_daemon.mock_model.request import ApiName, Refusal, Request
from omni_daemon.mock_model.rules import anthropic, chat, gemini, responses

_CHECKS: dict[ApiName, Callable[[Request], None]] = {
    "anthropic": anthropic.check,
    "responses": responses.check,
    "gemini": gemini.check,
    "chat": chat.check,
}


def check(request: Request) -> None:
    """Raises the `Refusal` that the provider would give."""
    # Local chat servers ask for no key.
    if not request.key and request.api != "chat":
        raise Refusal(401, "No API key was given.")
    if "no-such" in request.model:
        raise Refusal(404, f"The model {request.model} is not found.")
    _CHECKS[request.api](request)
