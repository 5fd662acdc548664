"""What a chat server's error means, and what to do about it. No I/O."""

import re
from typing import Any

from omni_daemon.decoding import decode
from omni_daemon.engines.base import Launch
from omni_protocol.errors import OmniError

RETRY = "Try again with `omni retry`."

_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|maximum (context|model length)|prompt is too long", re.I
)
_NO_MODEL = re.compile(
    r"model\b.{0,200}(not.found|not exist)|(invalid|unknown|not a valid|no such).model", re.I
)
_THINKING = re.compile(r"reasoning.effort|think(ing| value)", re.I)
_SHOWN_CHARACTERS = 400


def refusal(launch: Launch, status: int | None, body: bytes) -> OmniError:
    """`status` is None for an error inside a stream, which carries its own."""
    code, words = _explanation(body)
    if key := launch.env.get(launch.config.api_key_env or "", "").strip():
        words = words.replace(key, "[key]")  # Some servers quote it, and problems are stored.
    words = " ".join(words.split())[:_SHOWN_CHARACTERS]
    if status is None and isinstance(code, int):
        status = code
    message = f"{launch.name} answered {status or 'with an error'}: {words or 'no reason given'}"
    table = f"[engines.{launch.name}] in config.toml"
    evidence = f"{code} {words}"

    if status == 401 or (status == 403 and "key" in words.lower()):
        if variable := launch.config.api_key_env:
            return OmniError("not_logged_in", message, f"Put a valid key in ${variable}.")
        hint = f"Under {table}, set `api_key_env` to the variable that holds your key."
        return OmniError("not_logged_in", message, hint)
    if status in (402, 429) or "rate_limit" in evidence:
        hint = "Wait, or add credit if it has run out, then run `omni retry`."
        return OmniError("rate_limit", message, hint)
    if status == 413 or _TOO_LONG.search(evidence):
        hint = (
            f"Set `context_tokens` under {table} to what the model holds, "
            "or slim the history with `omni edit-history`."
        )
        return OmniError("context_too_long", message, hint)
    if _NO_MODEL.search(evidence) or (status == 404 and "model" in words.lower()):
        hint = f"Pick another with `omni retry --model NAME`, or correct `model` under {table}."
        return OmniError("unknown_model", message, hint)
    if launch.thinking and status in (400, 422) and _THINKING.search(words):
        hint = f"This model may not take the thinking level {launch.thinking}. Choose another."
        return OmniError("unsupported", message, hint)
    if status in (404, 405) or status in range(300, 400):
        return OmniError("config", message, f"Check `base_url` under {table}. Most end in /v1.")
    return OmniError("provider", message, RETRY)


def _explanation(body: bytes) -> tuple[Any, str]:
    try:
        error = decode(body, dict[str, Any])
    except ValueError:
        return None, body.decode(errors="replace")
    match error.get("error") or error:
        case {"message": str(words), **rest} | {"detail": str(words), **rest}:
            return rest.get("code"), words
        case other:
            return None, str(other)
