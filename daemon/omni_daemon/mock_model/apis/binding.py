"""How Claude's signatures tie thinking to the system prompt, tools and messages before it.

A signature from the server is what `sign` returns and then a digest of each of those. One that was
made with `sign` alone is tied to nothing, like a signature from an older model.
"""

import hashlib
import json

from omni_daemon.mock_model.apis.wire import blocks
from omni_daemon.mock_model.request import Json, Request

_BILLING = "x-anthropic-billing-header:"
_DIGITS = 6


class Prefix:
    """Digests of a request, up to the last message that was added."""

    def __init__(self, body: Json) -> None:
        system = [b for b in blocks(body.get("system")) if not b["text"].startswith(_BILLING)]
        tools = [tool for tool in body.get("tools", ()) if not tool.get("defer_loading")]
        self._system = _digest(system)
        self._tools = _digest(sorted(tools, key=lambda tool: tool["name"]))
        self._messages = _digest(None)
        self._thinking: str | None = None

    def add(self, message: Json) -> None:
        for block in blocks(message["content"]):
            if block["type"] == "thinking":
                self._thinking = _digest(block.get("signature"))
            else:
                self._messages = _digest([self._messages, message["role"], block])
        if effort := message.get("output_config"):
            self._messages = _digest([self._messages, effort])

    def seal(self) -> str:
        return self._system + self._tools + self._messages + (self._thinking or _digest(None))

    def change_since(self, seal: str) -> str | None:
        """Names what differs. Thinking may be left out from the start, but not between others."""
        now = {
            "The `system` prompt": self._system,
            "The `tools` list": self._tools,
            "An earlier message": self._messages,
            "The thinking before it": self._thinking,
        }
        for place, (name, digest) in enumerate(now.items()):
            if digest and not seal.startswith(digest, place * _DIGITS):
                return name
        return None


def bound_signature(request: Request, thought: str) -> str:
    prefix = Prefix(request.body)
    for message in request.body["messages"]:
        prefix.add(message)
    return f"{request.signature(thought)}_{prefix.seal()}"


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(_plain(value), sort_keys=True).encode()).hexdigest()[:_DIGITS]


def _plain(value: object) -> object:
    """Cache marks do not count, and a result's bare string is one block of text."""
    match value:
        case list():
            return list(map(_plain, value))
        case {"type": "tool_result", "content": str(text), **rest}:
            return _plain({**rest, "type": "tool_result", "content": blocks(text)})
        case dict():
            return {key: _plain(each) for key, each in value.items() if key != "cache_control"}
    return value
