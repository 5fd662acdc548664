"""Ollama's own API. Its chat completions neither tell the window nor refuse what exceeds it."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from omni_daemon.formats.anthropic_blocks import arguments_of
from omni_protocol.messages import Attachment, Message

if TYPE_CHECKING:
    from omni_daemon.engines.chat.client import Server

# It gives a model this much on a machine with little video memory, and more on others.
_LEAST_DEFAULT_WINDOW = 4096
_LOAD_SECONDS = 45


class Shown(Struct):
    """What `/api/show` says of a model."""

    model_info: dict[str, Any] | None
    capabilities: list[str] | None = None
    parameters: str = ""
    remote_host: str = ""

    def can(self, capability: str) -> bool:
        """An old version lists none, and is taken to be able."""
        return self.capabilities is None or capability in self.capabilities


async def show(server: "Server") -> Shown | None:
    """Returns None if the server is not Ollama, or lacks the model."""
    try:
        return msgspec.convert(await server.ask("/api/show", {"model": server.model}), Shown)
    except msgspec.ValidationError:
        return None


async def window(server: "Server", shown: Shown) -> int | None:
    """The window depends on the machine, so it is known for sure only once the model is loaded."""
    info = shown.model_info or {}
    trained = info.get(f"{info.get('general.architecture')}.context_length")
    trained = trained if isinstance(trained, int) else None
    if shown.remote_host:
        return trained
    # With no prompt this only loads the model, with the settings that a turn will get.
    await server.ask("/api/generate", {"model": server.model}, seconds=_LOAD_SECONDS)
    names = {server.model.lower(), f"{server.model.lower()}:latest"}
    match await server.ask("/api/ps"):
        case {"models": list(loaded)}:
            for each in loaded:
                match each:
                    case {"name": str(name), "context_length": int(size)} if name.lower() in names:
                        return size
    given = re.search(r"^num_ctx\s+([0-9]{1,9})$", shown.parameters, re.MULTILINE)
    size = int(given[1]) if given else _LEAST_DEFAULT_WINDOW
    return min(size, trained or size)


async def render(
    server: "Server", messages: Sequence[Message], system: str | None = None, cut: bool = False
) -> str | None:
    """Returns the text that the model would read, if this version can show it."""
    body = _request(server, messages, system) | {"_debug_render_only": True, "truncate": cut}
    match await server.ask("/api/chat", body, seconds=_LOAD_SECONDS):
        case {"_debug_info": {"rendered_template": str(prompt)}}:
            return prompt
    return None


async def size_of(
    server: "Server", messages: Sequence[Message], system: str | None, window: int
) -> int | None:
    """Estimates the tokens of a request that is too long, from the share that Ollama would keep."""
    whole = await render(server, messages, system)
    kept = await render(server, messages, system, cut=True)
    if not (whole and kept):
        return None
    size = len(whole.encode())
    # No token is shorter than a byte.
    return size if kept == whole else min(size, window * size // len(kept.encode()))


async def would_cut(server: "Server", messages: Sequence[Message], system: str | None) -> bool:
    """Asks for one token, with cutting forbidden. The turn reuses what the model reads for it."""
    body = _request(server, messages, system) | {"truncate": False}
    match await server.ask("/api/chat", body, seconds=None):
        case {"error": str(words)}:
            return "exceeds the context length" in words
    return False


def _request(
    server: "Server", messages: Sequence[Message], system: str | None = None
) -> dict[str, Any]:
    first = [{"role": "system", "content": system}] if system else []
    return {
        "model": server.model,
        "messages": [*first, *map(_record, messages)],
        "stream": False,
        "options": {"num_predict": 1},
    }


def _record(message: Message) -> dict[str, Any]:
    return {
        "role": message.role,
        "content": message.text,
        "images": [part.data for part in message.parts if isinstance(part, Attachment)],
        "tool_calls": [
            {"function": {"name": call.name, "arguments": arguments_of(call)}}
            for call in message.calls
        ],
    }
