"""One conversation with a chat server, which is sent all of it on every turn."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec
import trio

from omni_daemon.engines.base import Emit, Engine, Launch
from omni_daemon.engines.chat import ollama
from omni_daemon.engines.chat.context import NO_SYSTEM, adapted, with_instructions
from omni_daemon.engines.chat.errors import blames_attachment
from omni_daemon.engines.chat.reader import Reply
from omni_daemon.engines.chat.traits import Traits, shows_calls, traits_of
from omni_daemon.engines.events import CommandRan, Ended, Noted, Said, Used
from omni_daemon.formats.openai import OPENAI
from omni_daemon.history.changes import has_attachment
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message
from omni_protocol.settings import Answer
from omni_protocol.views import Window

if TYPE_CHECKING:
    from omni_daemon.engines.chat.client import Server

# Text takes about 4 characters a token. At three times that, the server left some of it out.
_CHARACTERS_PER_TOKEN_IF_CUT = 12
# No server's window is so small that it cuts less than this.
_CHARACTERS_THAT_ALWAYS_FIT = 8000
# A chat template adds about this much to a request, and at most this much to a message.
_TEMPLATE_TOKENS = 64


class ChatEngine(Engine):
    def __init__(self, launch: Launch, server: "Server", nursery: trio.Nursery, emit: Emit) -> None:
        self._launch = launch
        self._server = server
        self._nursery = nursery
        self._emit = emit
        self._history: list[Message] = []
        self._streaming = trio.CancelScope()
        self._warned_of_cut = False
        self._traits: Traits | None = None
        self._asks_for_usage = True
        self._counted: int | None = None
        """The server's count of the last request and its reply."""

    async def load(self, context: Sequence[Message], cache_key: str) -> None:
        self._history = list(context)

    async def window(self) -> Window | None:
        # A local server is quick to ask, and may have been restarted with another model or size.
        if self._traits is None or self._traits.software:
            self._traits = await traits_of(self._server) or self._traits
        if not (self._traits and self._traits.window):
            return None
        return Window(
            tokens=self._traits.window,
            reserved=_TEMPLATE_TOKENS,
            enforced=self._traits.software is not None,
        )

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
                messages = await trio.to_thread.run_sync(self._messages, abandon_on_cancel=True)
                await self._refuse_silent_loss(messages)
                await self._complete(messages, reply)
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

    def _messages(self) -> Sequence[Message]:
        return adapted(self._history, self.repairs).messages

    async def _refuse_silent_loss(self, messages: Sequence[Message]) -> None:
        """Refuses what the server would take and then leave out, so that it is repaired."""
        name, traits = self._launch.name, self._traits or Traits()
        if any(each.calls for each in messages) and not await shows_calls(self._server, traits):
            message = f"The chat template of {name} may leave tool calls out."
            raise OmniError("shape_refused", message)
        if not traits.sees_images and any(map(has_attachment, messages)):
            raise OmniError("attachment_refused", f"{self._server.model} does not take images.")
        if (
            traits.software == "ollama"
            and not self._surely_fits(traits.window)
            and await ollama.would_cut(self._server, messages, self._launch.system)
        ):
            raise OmniError("context_too_long", await self._overflow(messages, traits.window))

    async def _overflow(self, messages: Sequence[Message], window: int | None) -> str:
        """The sizes in this sentence decide how far the history is cut."""
        words = f"The request is too long for {self._launch.name}."
        if window:
            words += f" Its context length is {window:,} tokens."
            if size := await ollama.size_of(self._server, messages, self._launch.system, window):
                words += f" The request has about {size:,}."
        return words

    def _surely_fits(self, window: int | None) -> bool:
        """No token is shorter than a byte, which bounds what the server has not counted yet."""
        new = self._history[-1:] if self._counted else self._history
        known = self._counted or len((self._launch.system or "").encode())
        most = known + sum(len(msgspec.json.encode(each.parts)) + _TEMPLATE_TOKENS for each in new)
        return most < (window or 0) and not any(map(has_attachment, new))

    async def _complete(self, messages: Sequence[Message], reply: Reply) -> None:
        body = await trio.to_thread.run_sync(self._body, messages, abandon_on_cancel=True)
        try:
            await self._server.complete(body, reply, self._emit)
        except OmniError as error:
            words = error.problem.message
            is_shape = error.problem.kind == "shape_refused"
            if is_shape and blames_attachment(words) and any(map(has_attachment, messages)):
                raise OmniError("attachment_refused", words) from None
            if not (self._asks_for_usage and "stream_options" in words):
                raise
            self._asks_for_usage = False  # Some servers refuse every field that they do not know.
            await self._complete(messages, reply)

    def _body(self, messages: Sequence[Message]) -> bytes:
        system = self._launch.system
        if system and NO_SYSTEM in self.repairs:
            messages, system = with_instructions(messages, system), None
        body = OPENAI.request(messages, system) | {"model": self._server.model, "stream": True}
        if self._asks_for_usage:
            body["stream_options"] = {"include_usage": True}
        if level := self._launch.thinking:
            body["reasoning_effort"] = "none" if level == "off" else level
        return msgspec.json.encode(body | self._launch.config.request_fields())

    async def _report(self, reply: Reply) -> None:
        self._counted = None
        if charge := reply.charge:
            self._counted = charge.input_tokens + charge.output_tokens
            await self._emit(Used(charge.usage, charge.input_tokens or None, charges=(charge,)))
            await self._warn_if_cut(charge.input_tokens)
        message = reply.message()
        if message.parts:
            self._history.append(message)
            await self._emit(Said(message))
        shortfall = reply.shortfall()
        if not message.text.strip():
            raise OmniError("provider", shortfall or "The model's reply was empty.")
        if shortfall:
            await self._emit(Noted(shortfall))

    async def _warn_if_cut(self, counted: int) -> None:
        """A gateway may hide a server that drops old messages, so that it cannot be asked."""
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
