"""What OpenAI's Responses API refuses when it is told to store nothing."""

from itertools import pairwise

from omni_daemon.mock_model.apis.responses import link_of
from omni_daemon.mock_model.request import Json, Refusal, Request
from omni_daemon.mock_model.rules.common import (
    check_length,
    check_name,
    check_pairs,
    check_size,
    is_word,
)

# The server takes more than the window at which Codex compacts.
_WINDOW = 872_000
_CALLS = ("function_call", "custom_tool_call")


def check(request: Request) -> None:
    items: list[Json] = request.body["input"]
    for number, item in enumerate(items):
        _check_fields(f"input[{number}]", item)
        if item.get("type") == "reasoning":
            _check_reasoning(request, f"input[{number}]", item)
    nothing: Json = {}
    for first, second in pairwise([nothing, *items, nothing]):
        _check_neighbours(first, second)
    check_pairs(
        request.items,
        no_call="No tool call found for function call output with call_id {}.",
        no_result="No tool output found for function call {}.",
    )
    check_size(request, _WINDOW)


def _check_fields(path: str, item: Json) -> None:
    if (id := item.get("id")) is not None:
        check_length(f"{path}.id", id, 64)
        if not is_word(id):
            message = (
                f"Invalid '{path}.id': '{id}'. Expected an ID that contains letters, numbers, "
                "underscores, or dashes, but this value contained additional characters."
            )
            raise Refusal(400, message, "invalid_value")
    if item.get("type") in _CALLS:
        check_length(f"{path}.call_id", item["call_id"], 64)
        check_name(f"{path}.name", item["name"])


def _check_reasoning(request: Request, path: str, item: Json) -> None:
    if content := item.get("content"):
        message = (
            f"Invalid '{path}.content': array too long. Expected an array with maximum length 0, "
            f"but got an array with length {len(content)} instead."
        )
        raise Refusal(400, message, "array_above_max_length")
    if item.get("id") and not item.get("encrypted_content"):
        raise Refusal(
            404,
            f"Item with id '{item['id']}' not found. Items are not persisted when `store` is set "
            "to false. Try again with `store` set to true, or remove this item from your input.",
        )
    thought = "\n\n".join(part["text"] for part in item["summary"])
    if item.get("encrypted_content") != request.signature(thought):
        message = "The encrypted content could not be verified."
        raise Refusal(400, message, "invalid_encrypted_content")


def _check_neighbours(first: Json, second: Json) -> None:
    """Reasoning and the item that was made with it go together, where they have their ids."""
    kind = second.get("type", "message")
    after_reasoning = first.get("type") == "reasoning"
    if after_reasoning and first.get("id"):
        is_models = kind.endswith(("_call", "reasoning")) or second.get("role") == "assistant"
        # The id is not compared: a reply that was cut off has none, and Codex makes one up.
        if not is_models:
            raise Refusal(
                400,
                f"Item '{first['id']}' of type 'reasoning' was provided without its required "
                "following item.",
            )
    link = link_of(second)
    if link and kind != "reasoning" and not (after_reasoning and link_of(first) == link):
        raise Refusal(
            400,
            f"Item '{second['id']}' of type '{kind}' was provided without its required "
            f"'reasoning' item: 'rs_{link}'.",
        )
