"""What a chat server tells of its model: the window, and what it would leave out in silence."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct

from omni_daemon.engines.chat import ollama
from omni_daemon.formats.openai import OPENAI
from omni_protocol.messages import Message, Text, ToolCall, ToolResult

if TYPE_CHECKING:
    from omni_daemon.engines.chat.client import Server

# These are vLLM's and SGLang's, OpenRouter's and Together's, Groq's, and Mistral's.
_WINDOW_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length")
# vLLM, SGLang and LM Studio list their models under these owners.
_TEMPLATE_OWNERS = ("vllm", "sglang", "organization_owner")

# A template may show only the first of two calls, or only the text that comes with them. The ids
# are as long as those of other engines, since some templates refuse that.
_WORDS = ("zebra", "quince", "walrus", "fjord", "sphinx")
_IDS = ("call_" + "a" * 24, "call_" + "b" * 24)
_SAMPLE = (
    Message("user", (Text("Look."),)),
    Message(
        "assistant",
        (
            Text(_WORDS[0]),
            ToolCall(_IDS[0], "look", {"at": _WORDS[1]}),
            ToolCall(_IDS[1], "look", {"at": _WORDS[2]}),
        ),
    ),
    Message("tool", (ToolResult(_IDS[0], (Text(_WORDS[3]),)),)),
    Message("tool", (ToolResult(_IDS[1], (Text(_WORDS[4]),)),)),
    Message("assistant", (Text("Done."),)),
    Message("user", (Text("Thanks."),)),
)


class Traits(Struct, frozen=True, kw_only=True):
    software: Literal["llama.cpp", "ollama"] | None = None
    window: int | None = None
    claims_tools: bool = True
    """False if its chat template has no tools, or if it has a template and does not say."""
    sees_images: bool = True


async def traits_of(server: "Server") -> Traits | None:
    """Returns None if the server gives no list of models, as when it is still starting."""
    match await server.ask("models"):
        case {"data": list(listed)} | list(listed):
            entry = _entry_for(server.model, listed)
        case _:
            return None
    if entry.get("owned_by") == "llamacpp":
        return await _of_llama_cpp(server, entry)
    window = _size(*map(entry.get, _WINDOW_FIELDS))
    if entry.get("owned_by") in _TEMPLATE_OWNERS:
        return Traits(window=window, claims_tools=False)
    if window is None and (shown := await ollama.show(server)):
        return Traits(
            software="ollama",
            window=await ollama.window(server, shown),
            claims_tools=shown.can("tools"),
            sees_images=shown.can("vision"),
        )
    return Traits(window=window)


async def shows_calls(server: "Server", traits: Traits) -> bool:
    """Whether tool calls reach the model. A server that can render a sample is judged by that."""
    prompt = None
    if traits.claims_tools and traits.software == "ollama":
        prompt = await ollama.render(server, _SAMPLE)
    elif traits.claims_tools and traits.software == "llama.cpp":
        prompt = await _render(server, _SAMPLE)
    return traits.claims_tools if prompt is None else all(word in prompt for word in _WORDS)


def _entry_for(model: str, listed: list[Any]) -> dict[str, Any]:
    entries = [entry for entry in listed if isinstance(entry, dict)]
    # OpenRouter takes an unlisted "name:variant".
    for name in (model, model.partition(":")[0]):
        for entry in entries:
            if entry.get("id") == name:
                return entry
    # A server with one model may answer to any name.
    return entries[0] if len(entries) == 1 else {}


async def _of_llama_cpp(server: "Server", entry: dict[str, Any]) -> Traits:
    props = await server.ask("/props")
    if not _at(props, "chat_template_caps"):  # A server with several models must be told which.
        props = await server.ask("/props", params={"model": server.model}) or props
    return Traits(
        software="llama.cpp",
        window=_size(
            _at(props, "default_generation_settings", "n_ctx"), _at(entry, "meta", "n_ctx")
        ),
        claims_tools=_at(props, "chat_template_caps", "supports_tool_calls") is True,
        sees_images=_at(props, "modalities", "vision") is not False,
    )


async def _render(server: "Server", messages: Sequence[Message]) -> str | None:
    body = OPENAI.request(messages, None) | {"model": server.model}
    match await server.ask("/apply-template", body):
        case {"prompt": str(prompt)}:
            return prompt
        case {"error": {"code": 400 | 500}}:
            return ""  # The template refuses the sample, so it cannot be trusted with the rest.
    return None


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _size(*candidates: Any) -> int | None:
    return next((each for each in candidates if isinstance(each, int) and each > 0), None)
