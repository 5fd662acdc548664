"""A request as the model received it, and its refusal."""

import hashlib
import json
from base64 import b64encode
from typing import Any, Literal

from msgspec import Struct

from omni_daemon.mock_model.chat_server import ChatServer
from omni_daemon.mock_model.home import KEY
from omni_daemon.mock_model.items import Item, items
from omni_protocol.messages import Part, Role

Json = dict[str, Any]
ApiName = Literal["anthropic", "responses", "gemini", "chat"]


class Request(Struct, kw_only=True):
    api: ApiName
    path: str
    headers: dict[str, str]
    """The names are in lower case."""
    raw: bytes
    body: Json
    arrived: float
    """`time.monotonic` once the whole body was read."""
    purpose: Literal["conversation", "compaction", "side"] = "conversation"
    """A side request asks for a title, a choice of model or a token count."""
    model: str = ""
    system: str = ""
    """Instructions, and messages in the system's or the developer's name."""
    tools: list[str] = []
    """These are the names of the tools that the model is offered."""
    items: list[Item] = []
    """The conversation, without the context that the engine adds by itself."""
    status: int = 200
    """What the server answered."""
    refusal: str | None = None
    """Why the server refused, even if it did so within a stream that began well."""
    answer_headers: dict[str, str] = {}
    tokens: int = 0
    """The size of the input, as the server counts it."""
    tokens_cut: int = 0
    """How many more tokens there were, which the server left out without a word."""
    window: int | None = None
    chat_server: ChatServer = ChatServer()

    def __repr__(self) -> str:
        outcome = f"{self.status} {self.refusal}" if self.refusal else self.status
        return f"<{self.api} {self.purpose} request to {self.model}, {outcome}: {self.items}>"

    @property
    def key(self) -> str:
        names = ("x-api-key", "x-goog-api-key", "authorization")
        found = next(filter(None, map(self.headers.get, names)), "")
        return found.removeprefix("Bearer ")

    @property
    def texts(self) -> list[str]:
        """Returns what the user and the model said."""
        return [item.content for item in self.items if item.kind == "text"]

    def add(self, role: Role, part: Part) -> None:
        self.items.extend(items(role, part))

    def instruct(self, text: str) -> None:
        self.system += f"\n\n{text}" if self.system else text

    def signature(self, thought: str) -> str:
        return sign(self.api, thought, self.key)


class Refusal(Exception):
    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.message, self.code = status, message, code


class LimitReached(Refusal):
    """A plan's allowance is used up until `resets_at`, in seconds since the epoch."""

    def __init__(self, resets_at: float) -> None:
        super().__init__(429, "The usage limit has been reached")
        self.resets_at = round(resets_at)


def sign(api: ApiName, thought: str, key: str = KEY) -> str:
    """Returns the signature that the server accepts. It holds for one provider and one login."""
    return b64encode(hashlib.sha256(json.dumps([api, thought, key]).encode()).digest()).decode()
