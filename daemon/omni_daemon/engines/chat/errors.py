"""What a chat server's error means, and what to do about it. No I/O."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from omni_daemon.engines.base import Launch
from omni_daemon.engines.common.errors import kind_of, quoted
from omni_daemon.engines.common.reset_times import reset_time
from omni_protocol.decoding import decode_json
from omni_protocol.errors import OmniError, Problem

_THINKING = re.compile(r"reasoning.effort|think(ing| value)", re.I)
_ATTACHMENT = re.compile(r"image|\bfile|pdf|vision|multimodal|content.{0,20}(type|part)", re.I)
_SHAPE = re.compile(
    r"alternat|\broles?\b|consecutive|successive|(first|last) message|template|jinja"
    r"|tool.?(call|use|result|config)|\btools\b|function.?(call|response)"
    r"|reasoning.content|thought.signature",
    re.I,
)
_ONLY_STRINGS = re.compile(r"content.{0,40}\b(a|valid|expected) string", re.I)
_SYSTEM = re.compile(
    r"system (role|message|prompt|instruction)s? (is |are )?not (supported|allowed|enabled)"
    r"|not support.{0,20}\bsystem\b|developer instruction is not enabled",
    re.I,
)
_BLIND = re.compile(
    r"image input|not (take|support) (images?|vision)|not a (multimodal|vision)"
    r"|image_url is only supported|unknown variant .image_url",
    re.I,
)
# llama.cpp answers 500 when a template refuses, and an error in a stream may have no status.
_REFUSING = (400, 422, 500, None)


def refuses_system(words: str) -> bool:
    return bool(_SYSTEM.search(words))


def refuses_all_images(words: str) -> bool:
    return bool(_BLIND.search(words) or _ONLY_STRINGS.search(words))


def blames_attachment(words: str) -> bool:
    """Whether a refusal that speaks of roles or templates is really about an attachment."""
    return bool(_ONLY_STRINGS.search(words) or re.search("image|multimodal", words, re.I))


def _resets_at(headers: Mapping[str, str], words: str) -> float | None:
    """Reads `Retry-After`, or OpenRouter's header, or else the message."""
    asked = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", asked):
        return time.time() + float(asked)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(asked).timestamp()
    if re.fullmatch(r"[0-9]{13}", milliseconds := headers.get("x-ratelimit-reset", "")):
        return int(milliseconds) / 1000
    return reset_time(words)


def refusal(
    launch: Launch, status: int | None, body: bytes, headers: Mapping[str, str] | None = None
) -> OmniError:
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
        hint = "Wait, or add credit if it has run out."
        return OmniError.of(
            Problem(kind, message, hint, resets_at=_resets_at(headers or {}, words))
        )
    if kind == "context_too_long":
        return OmniError(kind, message)
    if kind == "unknown_model" or (status == 404 and "model" in words.lower()):
        return OmniError("unknown_model", message, f"Check `model` under {table}.")
    if status in _REFUSING and any(each.search(words) for each in (_SHAPE, _SYSTEM, _ONLY_STRINGS)):
        return OmniError("shape_refused", message)
    if status in (*_REFUSING, 404, 415) and _ATTACHMENT.search(words):
        return OmniError("attachment_refused", message)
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
        case {"message": str(words), "metadata": {"raw": str(raw)}, **rest} if raw:
            # OpenRouter says only "Provider returned error", and passes the cause on here.
            code, cause = _explanation(raw.encode())
            return rest.get("code"), f"{words}: {cause}" + (f" ({code})" if code else "")
        case {"message": str(words), **rest} | {"detail": str(words), **rest}:
            # llama.cpp quotes the template's source before the reason for which it refused.
            return rest.get("code"), words.rpartition("Jinja Exception: ")[2]
        case other:
            return None, str(other)
