"""The model APIs. Each module here is an `Api`."""

from collections.abc import Iterator
from typing import Protocol

from omni_daemon.mock_model.apis import anthropic, chat, gemini, responses
from omni_daemon.mock_model.request import ApiName, Json, Refusal, Request
from omni_daemon.mock_model.script import Reply, Tools


class Api(Tools, Protocol):
    ROUTE: str
    """A pattern for the paths that it serves."""

    def read(self, request: Request) -> None:
        """Fills in the neutral fields from the body."""

    def answer(self, request: Request, reply: Reply) -> Json | Iterator[str]:
        """Returns a whole body, or a stream of server-sent events."""

    def refuse(self, request: Request, refusal: Refusal) -> Json | Iterator[str]:
        """Returns an error's body, or a stream that begins well and then reports it."""


APIS: dict[ApiName, Api] = {
    "anthropic": anthropic,
    "responses": responses,
    "gemini": gemini,
    "chat": chat,
}
