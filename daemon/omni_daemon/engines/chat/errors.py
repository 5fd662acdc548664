"""What a chat server's error means, and what to do about it. No I/O."""

import re
from typing import Any

from omni_daemon.engines.base import Launch
from omni_daemon.engines.common.errors import kind_of, quoted
from omni_protocol.decoding import decode_json
from omni_protocol.errors import OmniError

_THINKING = re.compile(r"reasoning.effort|think(ing| value)", re.I)
_ATTACHMENT = re.compile(r"image|\bfile|pdf|vision|multimodal|content.{0,20}(type|part)", re.I)


def refusal(launch: Launch, status: int | None, body: bytes) -> OmniError:
    """`status` is None for an error inside a stream, which carries its own."""
    code, words = _explanation(body)
    if key := launch.env.get(launch.config.api_key_env or "", "").strip():
        words = words.replace(key, "[key]")  # Some servers quote it, and problems are stored.
    words = quoted(words)
    if status is None and isinstance(code, int):
        status = code
    message = f"{launch.name} answered {status or 'with an error'}: {words or 'no reason given'}"
    table = f"[engines.{launch.name}] in config.toml"
    kind = kind_of(f"{code} {words}", status)

    if kind == "not_logged_in" or (status == 403 and "key" in words.lower()):
        if variable := launch.config.api_key_env:
            return OmniError("not_logged_in", message, f"Put a valid key in ${variable}.")
        hint = f"Under {table}, set `api_key_env` to the variable that holds your key."
        return OmniError("not_logged_in", message, hint)
    if kind == "rate_limit":
        return OmniError(kind, message, "Wait, or add credit if it has run out.")
    if kind == "context_too_long":
        return OmniError(
            kind, message, f"Set `context_tokens` under {table} to what the model holds."
        )
    if kind == "unknown_model" or (status == 404 and "model" in words.lower()):
        return OmniError("unknown_model", message, f"Check `model` under {table}.")
    if _ATTACHMENT.search(words):
        hint = (
            "If this model takes no such attachment, every turn fails until `trim` in "
            "`omni edit-history SESSION` removes it. The message keeps its text."
        )
        return OmniError("unsupported", message, hint)
    if launch.thinking and status in (400, 422) and _THINKING.search(words):
        hint = f"This model may not take the thinking level {launch.thinking}. Choose another."
        return OmniError("unsupported", message, hint)
    if status in (404, 405) or status in range(300, 400):
        return OmniError("config", message, f"Check `base_url` under {table}. Most end in /v1.")
    return OmniError("provider", message)


def _explanation(body: bytes) -> tuple[Any, str]:
    try:
        error = decode_json(body, dict[str, Any])
    except ValueError:
        return None, body.decode(errors="replace")
    match error.get("error") or error:
        case {"message": str(words), **rest} | {"detail": str(words), **rest}:
            return rest.get("code"), words
        case other:
            return None, str(other)
