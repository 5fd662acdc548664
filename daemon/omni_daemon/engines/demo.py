"""A scripted engine for `omni demo`. No model is behind it, and each reply says so."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import trio

from omni_daemon.engines.base import Adapter, Emit, Engine, Launch
from omni_daemon.engines.events import Delta, Ended, Said
from omni_daemon.engines.scratch import Scratch
from omni_protocol.messages import Message, Text, first_line
from omni_protocol.settings import Answer

_MODEL = "scripted"
_SECONDS_PER_WORD = 0.02
_QUOTED_MESSAGES = 10


def _reply_to(context: Sequence[Message]) -> str:
    """Reads the context back, which shows what a real model would have been given."""
    if "count" in context[-1].text.lower():
        return "(scripted) " + " ".join(map(str, range(1, 1001)))
    prompts = [message for message in context if message.role == "user"][-_QUOTED_MESSAGES:]
    quoted = "; ".join(f'"{first_line(message.text, 60)}"' for message in prompts)
    return f"(scripted) My context has these prompts: {quoted}"


class _DemoEngine(Engine):
    def __init__(self, nursery: trio.Nursery, emit: Emit) -> None:
        self._nursery = nursery
        self._emit = emit
        self._context: list[Message] = []

    async def load(self, context: Sequence[Message], cache_key: str) -> None:
        self._context = list(context)

    async def send(self, prompt: Message) -> None:
        self._context.append(prompt)
        self._nursery.start_soon(self._reply)

    async def _reply(self) -> None:
        text = _reply_to(self._context)
        for number, word in enumerate(text.split(" ")):
            await self._emit(Delta("text", f" {word}" if number else word))
            await trio.sleep(_SECONDS_PER_WORD)
        self._context.append(Message("assistant", (Text(text),), engine="demo", model=_MODEL))
        await self._emit(Said(self._context[-1]))
        await self._emit(Ended())

    async def answer(self, asked_id: str, answer: Answer) -> None:
        raise AssertionError("it has no tools, so it never asks")

    async def interrupt(self) -> None:
        await self._emit(Ended())


class DemoAdapter(Adapter):
    kind = "demo"

    @asynccontextmanager
    async def open(self, launch: Launch, scratch: Scratch, emit: Emit) -> AsyncIterator[Engine]:
        async with trio.open_nursery() as nursery:
            yield _DemoEngine(nursery, emit)
            nursery.cancel_scope.cancel()

    def window(self, model: str | None) -> int:
        return 10_000_000

    def can_run(self, model: str) -> bool:
        return model == _MODEL
