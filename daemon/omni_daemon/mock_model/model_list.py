"""What a Chat Completions server tells of its model and its window."""

from omni_daemon.mock_model.chat_server import ChatServer
from omni_daemon.mock_model.request import Json

_MODEL = "rehearsal"
_TRAINED_WINDOW = 131_072
"""Servers tell this too, although they may run the model with far less."""


def describe(server: ChatServer, path: str, window: int | None, loaded: str | None) -> Json | None:
    """Returns the body for a path, if there is one. `loaded` is the model that was used last."""
    window = window or _TRAINED_WINDOW
    entry: Json
    match server.software, path:
        case "llama.cpp", "/v1/models":
            meta = {"n_ctx": window, "n_ctx_train": _TRAINED_WINDOW}
            entry = {"owned_by": "llamacpp", "meta": meta}
        case "llama.cpp", "/props":
            tools = ("supports_tools", "supports_tool_calls")
            return {
                "default_generation_settings": {"n_ctx": window},
                "chat_template_caps": dict.fromkeys(tools, server.renders_tools),
                "modalities": {"vision": server.sees_images, "audio": False},
            }
        case "vllm", "/v1/models":
            entry = {"owned_by": "vllm", "max_model_len": window}
        case "openrouter", "/v1/models":
            entry = {"context_length": window}
        case "ollama", "/v1/models":
            entry = {"owned_by": "library"}
        case "ollama", "/api/version":
            return {"version": "0.24.0"}
        case "ollama", "/api/ps":
            name = loaded if ":" in (loaded or "") else f"{loaded}:latest"
            running = {"name": name, "model": name, "context_length": window}
            return {"models": [running] if loaded else []}
        case "ollama", "/api/show":
            able = {"completion": True, "tools": server.renders_tools, "vision": server.sees_images}
            facts = {"general.architecture": "llama", "llama.context_length": _TRAINED_WINDOW}
            return {"model_info": facts, "capabilities": [name for name in able if able[name]]}
        case _, "/v1/models":
            entry = {}
        case _:
            return None
    return {"data": [{"id": _MODEL, **entry}]}
