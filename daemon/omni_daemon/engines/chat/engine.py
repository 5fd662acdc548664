"""One conversation with a chat server, which is sent all of it on every turn."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec
import trio

from omni_daemon.engines.base import Emit, Engine, Launch
from omni_daemon.engines.chat.reader import Reply
from omni_daemon.engines.events import CommandRan, Ended, Noted, Said, Used
from omni_daemon.formats.openai import OPENAI
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message
from omni_protocol.settings import Answer

if TYPE_CHECKING:
    from omni_daemon.engines.chat.client import Server

# Text takes about 4 characters a token. At three times that, the server left some of it out.
_CHARACTERS_PER_TOKEN_IF_CUT = 12
# No server's window is so small that it cuts less than this.
_CHARACTERS_THAT_ALWAYS_FIT = 8000


class ChatEngine(Engine):
    def __init__(self, launch: Launch, server: "Server", nursery: trio.Nursery, emit: Emit) -> None:
        self._launch = launch
        self._server = server
        self._nursery = nursery
        self._emit = emit
        self._history: list[Message] = []
        self._streaming = trio.CancelScope()
        self._warned_of_cut = False

    async def load(self, context: Sequence[Message], cache_key: str) -> None:
        self._history = list(context)

    async def send(self, prompt: Message) -> None:
        self._streaming = trio.CancelScope()
        self._nursery.start_soon(self._turn, prompt)

    async def answer(self, asked_id: str, answer: Answer) -> None:
        raise OmniError("not_found", f"{self._launch.name} has no tools, so it asked nothing.")

    async def interrupt(self) -> None:
        self._streaming.cancel()

    async def _turn(self, prompt: Message) -> None:
        try:
            await self._refuse_compact(prompt)
            self._history.append(prompt)
            reply = Reply(self._server.model)
            with self._streaming:
                body = await trio.to_thread.run_sync(self._body, abandon_on_cancel=True)
                await self._server.complete(body, reply, self._emit)
            if not self._streaming.cancelled_caught:
                await self._report(reply)
        except OmniError as error:
            await self._emit(Ended(error.problem))
        else:
            await self._emit(Ended(shortfall=reply.shortfall()))

    async def _refuse_compact(self, prompt: Message) -> None:
        if not prompt.literal and prompt.text.split(maxsplit=1)[:1] == ["/compact"]:
            await self._emit(CommandRan())  # So that it stays out of later requests too.
            raise OmniError(
                "unsupported",
                f"{self._launch.name} is a chat server, which has no /compact.",
                "Use `squash` or `trim` in `omni edit-history`, or start afresh with /clear.",
            )

    def _body(self) -> bytes:
        body = OPENAI.request(OPENAI.fit(self._history), self._launch.system)
        body |= {"model": self._server.model, "stream": True}
        body["stream_options"] = {"include_usage": True}
        if level := self._launch.thinking:
            body["reasoning_effort"] = "none" if level == "off" else level
        return msgspec.json.encode(body)

    async def _report(self, reply: Reply) -> None:
        if reply.usage:
            await self._emit(Used(reply.usage, reply.usage.input_tokens or None))
            await self._warn_if_cut(reply.usage.input_tokens)
        message = reply.message()
        if message.parts:
            self._history.append(message)
            await self._emit(Said(message))
        shortfall = reply.shortfall()
        if not message.text:
            raise OmniError("provider", shortfall or "The model's reply was empty.")
        if shortfall:
            await self._emit(Noted(shortfall))

    async def _warn_if_cut(self, counted: int) -> None:
        """Ollama drops the oldest messages that do not fit its window, and does not say so."""
        sent = sum(len(message.text) for message in self._history)
        most = max(counted * _CHARACTERS_PER_TOKEN_IF_CUT, _CHARACTERS_THAT_ALWAYS_FIT)
        if counted and sent > most and not self._warned_of_cut:
            self._warned_of_cut = True
            note = (
                f"The server counted only {counted:,} tokens for {sent:,} characters, so it may "
                "have dropped part of the history. Raise its context length, or set "
                f"`context_tokens` under [engines.{self._launch.name}] to what it holds."
            )
            await self._emit(Noted(note))
