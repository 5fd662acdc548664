"""A reply, put together from the chunks of a chat completion. No I/O."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from omni_daemon.engines.events import Delta
from omni_daemon.history.charges import Charge
from omni_protocol import limits
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message, Part, Text, Thinking

_Kind = Literal["text", "thinking"]


class _Piece(Struct):
    text: str | None = None
    thinking: "str | list[_Piece] | None" = None


class _Content(Struct, kw_only=True):
    content: str | list[_Piece] | None = None
    """Mistral's reasoning models send a list, with the reasoning inside it."""
    refusal: str | None = None
    reasoning: str | None = None
    """Ollama, vLLM and OpenRouter send reasoning in this field."""
    reasoning_content: str | None = None
    """llama.cpp and DeepSeek send reasoning in this field."""
    tool_calls: list[Any] | None = None


class _Choice(Struct):
    delta: _Content | None = None
    message: _Content | None = None
    """A server that does not stream sends this in place of a delta."""
    finish_reason: str | None = None


class _Details(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    cost: Any = None


class Chunk(Struct):
    model: str | None = None
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


def _deltas(content: str | list[_Piece] | None, kind: _Kind) -> Iterator[Delta]:
    if isinstance(content, list):
        for piece in content:
            yield from _deltas(piece.thinking, "thinking")
            yield from _deltas(piece.text, kind)
    elif content:
        yield Delta(kind, content)


class Reply:
    def __init__(self, model: str) -> None:
        self.charge: Charge | None = None
        self.finish_reason: str | None = None
        self._model = model
        self._pieces: dict[_Kind, list[str]] = {"thinking": [], "text": []}
        self._size = 0
        self._called_tool = False

    def add(self, chunk: Chunk) -> list[Delta]:
        self._model = chunk.model or self._model
        if usage := chunk.usage:
            cost = usage.cost if isinstance(usage.cost, int | float) else None
            details = usage.prompt_tokens_details or _Details()
            self.charge = Charge(
                model=self._model,
                input_tokens=usage.prompt_tokens or 0,
                cached_tokens=details.cached_tokens or 0,
                cache_write_tokens=details.cache_write_tokens or 0,
                output_tokens=usage.completion_tokens or 0,
                cost=cost,
            )
        if not chunk.choices:
            return []
        choice = chunk.choices[0]
        self.finish_reason = choice.finish_reason or self.finish_reason
        new = choice.delta or choice.message or _Content()
        self._called_tool |= bool(new.tool_calls)
        deltas = []
        if thinking := new.reasoning or new.reasoning_content:
            deltas.append(Delta("thinking", thinking))
        deltas += _deltas(new.content or new.refusal, "text")
        for delta in deltas:
            self._pieces[delta.kind].append(delta.text)
            self._size += len(delta.text.encode())
        if self._size > limits.TEXT_BYTES:
            raise OmniError(
                "too_large",
                f"The reply passed {limits.TEXT_BYTES // limits.MIB} MiB and was stopped.",
                "The model may be repeating itself. Drop the reply with `omni edit-history`.",
            )
        return deltas

    def message(self) -> Message:
        parts: list[Part] = [
            (Text if kind == "text" else Thinking)("".join(pieces))
            for kind, pieces in self._pieces.items()
            if pieces
        ]
        counted = self.charge.input_tokens if self.charge else 0
        return Message(
            "assistant",
            tuple(parts),
            engine="chat",
            model=self._model,
            request_tokens=counted or None,
        )

    def shortfall(self) -> str | None:
        """Returns why this is less than the model meant to give."""
        if self._called_tool:
            return "The model tried to call a tool, but a chat engine has none, so nothing ran."
        return {
            "length": "The reply was cut short by the server's limit on tokens.",
            "content_filter": "The reply was cut short by the server's content filter.",
        }.get(self.finish_reason or "")
