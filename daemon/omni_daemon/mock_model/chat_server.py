"""The ways in which Chat Completions servers differ from one another."""

from typing import Literal

from msgspec import Struct


class ChatServer(Struct, frozen=True, kw_only=True):
    software: Literal["openai", "llama.cpp", "vllm", "ollama", "openrouter"] = "openai"
    """It words the errors and tells the window. Ollama cuts a long input and does not refuse it."""
    alternates: Literal["all", "text"] | None = None
    """Which messages must take turns, the user's first. "text" skips calls and results."""
    short_ids: bool = False
    """A call's id is nine letters or digits."""
    replies_to_results: bool = False
    """No user message may come straight after a tool message."""
    renders_tools: bool = True
    """A template without tools leaves calls and results out of the prompt, with no error."""
    needs_tools: bool = False
    """Calls in the history need `tools` in the request."""
    needs_reasoning: bool = False
    """Each message with calls needs `reasoning_content`."""
    forbids_reasoning: bool = False
    """`reasoning_content` is refused as an unknown field."""
    sees_images: bool = True
    chunks: bool = False
    """Reasoning comes as a list of chunks in `content`."""


CHAT_SERVERS = {
    "openai": ChatServer(),
    "llama.cpp": ChatServer(software="llama.cpp"),
    "vllm": ChatServer(software="vllm"),
    "ollama": ChatServer(software="ollama"),
    "openrouter": ChatServer(software="openrouter"),
    "gemma": ChatServer(software="llama.cpp", alternates="all", renders_tools=False),
    "nemo": ChatServer(software="llama.cpp", alternates="text", short_ids=True),
    "no-tools": ChatServer(software="llama.cpp", renders_tools=False),
    "no-images": ChatServer(software="llama.cpp", sees_images=False),
    "mistral": ChatServer(
        short_ids=True, replies_to_results=True, forbids_reasoning=True, chunks=True
    ),
    "bedrock-gateway": ChatServer(needs_tools=True),
    "kimi": ChatServer(needs_reasoning=True),
}
