"""What a provider's error means, whichever engine passes it on.

An adapter adds a hint only where it knows better than the session, which names the next command.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from omni_protocol.errors import ErrorKind, OmniError

RETRY_SECONDS = 30
"""How long an engine may retry a failing provider. Left alone, some would retry for ever."""

_SHOWN_CHARACTERS = 500

_BY_STATUS: dict[int | None, ErrorKind] = {
    401: "not_logged_in",
    402: "rate_limit",
    413: "context_too_long",
    429: "rate_limit",
}
_BY_WORDS: dict[ErrorKind, str] = {
    "rate_limit": r"\b429\b|rate.?limit|usage.?limit|quota|resource.exhausted|too many requests",
    "context_too_long": r"context.?(length|size|window|overflow)|prompt is too long"
    r"|maximum (context|model length|number of tokens)",
    "unknown_model": r"model.{0,200}(not.?found|not exist)|model is not supported"
    r"|(invalid|unknown|not a valid|no such).model|entity was not found",
    "not_logged_in": r"\b401\b|unauth|api.?key|authenticat|credential",
}


def kind_of(words: str, status: int | None = None) -> ErrorKind:
    """`words` are the error's code and message, and `status` is HTTP's."""
    found = (kind for kind, signs in _BY_WORDS.items() if re.search(signs, words, re.IGNORECASE))
    return _BY_STATUS.get(status) or next(found, "provider")


@contextmanager
def understanding(program: str, what: str) -> Iterator[None]:
    """Ends the engine at an event of an unknown shape. To skip it might leave a wrong history."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        cause = f"{type(error).__name__}: {quoted(str(error))}"
        message = f"{program} sent {quoted(what)} in a form that omni does not know ({cause})."
        hint = "`omni doctor` compares its version with the tested one."
        raise OmniError("unsupported", message, hint) from None


def quoted(words: str) -> str:
    """Returns a provider's message, which may be a whole web page, as part of one line."""
    return " ".join(words.split())[:_SHOWN_CHARACTERS]
