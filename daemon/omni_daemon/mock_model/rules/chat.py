"""What a Chat Completions server refuses, or leaves out without a word."""

import re
from itertools import cycle, pairwise

from omni_daemon.mock_model.apis.wire import blocks
from omni_daemon.mock_model.request import Json, Refusal, Request
from omni_daemon.mock_model.rules.common import check_length, check_name, check_pairs, check_size
from omni_daemon.mock_model.tokens import text_tokens, texts_in


def check(request: Request) -> None:
    server, messages = request.chat_server, request.body["messages"]
    for number, message in enumerate(messages):
        _check_message(request, number, message)
    check_pairs(
        request.items,
        no_call="Invalid parameter: messages with role 'tool' must be a response to a preceeding "
        "message with 'tool_calls'.",
        no_result="An assistant message with 'tool_calls' must be followed by tool messages "
        "responding to each 'tool_call_id'. The following tool_call_ids did not have response "
        "messages: {}",
    )
    roles = [message["role"] for message in messages]
    if server.replies_to_results and ("tool", "user") in pairwise(roles):
        raise Refusal(400, "Unexpected role 'user' after role 'tool'")
    if server.needs_tools and "tool" in roles and not request.tools:
        fault = "The toolConfig field must be defined when using toolUse and toolResult content"
        raise Refusal(400, f"{fault} blocks.")
    if server.alternates:
        _check_alternation(request)
    if not server.renders_tools:
        request.items = [item for item in request.items if item.kind not in ("call", "result")]
    if server.software == "ollama":
        _cut(request)
    check_size(request, None)


def _check_message(request: Request, number: int, message: Json) -> None:
    server, path = request.chat_server, f"messages[{number}]"
    calls = message.get("tool_calls") or ()
    for index, call in enumerate(calls):
        if server.short_ids and not re.fullmatch("[a-zA-Z0-9]{9}", call["id"]):
            if server.alternates:  # The template checks it, and not Mistral's own server.
                raise Refusal(400, "Tool call IDs should be alphanumeric strings with length 9!")
            fault = f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9."
            raise Refusal(400, fault)
        check_length(f"{path}.tool_calls[{index}].id", call["id"], 40)
        check_name(f"{path}.tool_calls[{index}].function.name", call["function"]["name"])
    if server.needs_reasoning and calls and not message.get("reasoning_content"):
        raise Refusal(
            400,
            "thinking is enabled but reasoning_content is missing in assistant tool call message "
            f"at index {number}",
        )
    if server.forbids_reasoning and "reasoning_content" in message:
        raise Refusal(422, f"{path}.reasoning_content: Extra inputs are not permitted")
    if any(block["type"] == "image_url" for block in blocks(message.get("content"))):
        if not server.sees_images:
            hint = "hint: if this is unexpected, you may need to provide the mmproj"
            raise Refusal(500, f"image input is not supported - {hint}")
        if message["role"] != "user":
            raise Refusal(
                400,
                f"Invalid '{path}'. Image URLs are only allowed for messages with role 'user', "
                f"but this message with role '{message['role']}' contains an image URL.",
            )


def _check_alternation(request: Request) -> None:
    messages = request.body["messages"]
    if messages[0]["role"] == "system":
        messages = messages[1:]
    fault = "Conversation roles must alternate user/assistant/user/assistant/..."
    if request.chat_server.alternates == "text":
        messages = [m for m in messages if m["role"] != "tool" and not m.get("tool_calls")]
        fault = f"After the optional system message, c{fault[1:]}"
    for message, is_users_turn in zip(messages, cycle((True, False))):
        if (message["role"] == "user") != is_users_turn:
            raise Refusal(400, fault)


def _cut(request: Request) -> None:
    """Ollama drops the oldest messages but the system's, and then cuts into the last one."""
    if not request.window or request.tokens <= request.window:
        return
    sent = request.tokens
    for message in request.body["messages"][:-1]:
        if message["role"] != "system" and request.tokens > request.window:
            request.tokens -= text_tokens("chat", "\n".join(texts_in(message)))
    request.tokens = min(request.tokens, request.window)
    request.tokens_cut = sent - request.tokens
