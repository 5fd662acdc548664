"""Rules that several providers have, each in its own words."""

import re
from collections.abc import Sequence

from omni_daemon.mock_model.items import Item
from omni_daemon.mock_model.request import Refusal, Request
from omni_daemon.mock_model.script import TOO_LONG

WORD = "^[a-zA-Z0-9_-]+$"


def is_word(text: str | None) -> bool:
    return bool(re.fullmatch(WORD, text or ""))


def check_pairs(conversation: Sequence[Item], *, no_call: str, no_result: str) -> None:
    """Each call must have one result, before anything else is said. "{}" stands for its id."""
    waiting: list[str | None] = []
    replying = False
    for item in conversation:
        new_reply = item.role == "assistant" and not replying
        if waiting and (new_reply or (item.role, item.kind) == ("user", "text")):
            break
        replying = item.role == "assistant"
        if item.kind == "call":
            waiting.append(item.id)
        elif item.kind == "result":
            if item.id not in waiting:
                raise Refusal(400, no_call.format(item.id))
            waiting.remove(item.id)
    if waiting:
        raise Refusal(400, no_result.format(waiting[0]))


def check_size(request: Request, usual_window: int | None) -> None:
    request.window = request.window or usual_window
    is_count = request.path.endswith(("/count_tokens", ":countTokens"))
    if request.window and request.tokens > request.window and not is_count:
        raise Refusal(400, "The input is too long.", TOO_LONG)


def check_length(field: str, value: str, most: int) -> None:
    """Both of OpenAI's APIs check strings so."""
    if not value:
        message = f"Invalid '{field}': empty string. Expected a string with minimum length 1."
        raise Refusal(400, message, "empty_string")
    if len(value) > most:
        message = (
            f"Invalid '{field}': string too long. Expected a string with maximum length {most}, "
            f"but got a string with length {len(value)} instead."
        )
        raise Refusal(400, message, "string_above_max_length")


def check_name(field: str, name: str) -> None:
    check_length(field, name, 128)
    if not is_word(name):
        message = (
            f"Invalid '{field}': string does not match pattern. "
            f"Expected a string that matches the pattern '{WORD}'."
        )
        raise Refusal(400, message, "invalid_value")
