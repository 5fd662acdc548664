"""Fitting the estimate to one model, from its vendor and from the counts in its replies."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from omni_daemon.history.changes import has_attachment
from omni_daemon.history.context import ChainEntry
from omni_daemon.history.tokens import NEUTRAL, Scale, tokens_of
from omni_protocol.messages import Clear, Message, Note, Thinking

RECENT_MESSAGES = 300
"""Only this many messages are looked at, so that the time does not grow with the history."""

# The ratios compare the tokenizers on prose, code and tool output. Claude's changed with Opus 4.7.
_OLDER_CLAUDE = Scale(1.0, "anthropic")
_CLAUDE = Scale(1.25, "anthropic")
_OPENAI = Scale(0.85, "openai")
_GEMINI = Scale(1.0, "google")
_BY_MODEL = {
    re.compile(r"claude-3|(opus|sonnet|haiku)-4(?![-.][7-9]\b)"): _OLDER_CLAUDE,
    re.compile(r"claude|\b(opus|sonnet|haiku|fable)\b"): _CLAUDE,
    re.compile(r"\bgpt-|codex|\bo\d\b"): _OPENAI,
    re.compile(r"gemini"): _GEMINI,
}
_BY_ENGINE = {"claude": _CLAUDE, "codex": _OPENAI, "gemini": _GEMINI}
# A step outside these ratios has another cause, such as tools that were loaded or a silent cut.
_LEAST, _MOST = 0.4, 3.0
# Counts of fewer tokens than this say more about markup than about text.
_ENOUGH_TOKENS = 500


class _Step(NamedTuple):
    """How much a request grew from one reply to the next."""

    counted: int
    estimated: int


def uncalibrated(engine: str | None, model: str | None) -> Scale:
    by_name = (scale for name, scale in _BY_MODEL.items() if name.search(model or ""))
    return next(by_name, _BY_ENGINE.get(engine or "", NEUTRAL))


def calibrated(chain: Sequence[ChainEntry], engine: str, model: str | None) -> Scale:
    """Returns how the model counts, on an engine of this kind.

    A count includes the engine's own prompt, whose size is unknown. So only the growth from one
    reply to the next is compared with the estimate of the messages between them.
    """
    recent = _recent(chain)
    replies = (item.entry for item in reversed(recent) if isinstance(item.entry, Message))
    last = next((each.model for each in replies if each.engine == engine and each.model), None)
    is_alias = last and (model or "").removesuffix("[1m]") in last
    prior = uncalibrated(engine, last if is_alias else model)

    def counts_alike(reply: Message) -> bool:
        if prior.vendor:
            return uncalibrated(reply.engine, reply.model) == prior
        return (reply.engine, reply.model) == (engine, last)

    steps = [step for reply, step in _steps(recent) if counts_alike(reply)]
    estimated = sum(step.estimated for step in steps)
    if estimated < _ENOUGH_TOKENS:
        return prior
    ratio = sum(step.counted for step in steps) / estimated
    return replace(prior, ratio=round(max(ratio, _LEAST), 2))


def _recent(chain: Sequence[ChainEntry]) -> Sequence[ChainEntry]:
    messages = 0
    for at in reversed(range(len(chain))):
        if isinstance(entry := chain[at].entry, Message):
            messages += 1
        if isinstance(entry, Clear) or messages == RECENT_MESSAGES:
            return chain[at:]
    return chain


def _steps(chain: Sequence[ChainEntry]) -> Iterator[tuple[Message, _Step]]:
    """Yields each reply whose request was that of the reply before it, with more at the end.

    An edit does not change what was counted before it, so those steps still hold.
    """
    earlier: Message | None = None
    was_intact = True
    between: list[Message] = []
    reasoning = 0
    for item in chain:
        message = item.entry
        if isinstance(message, Note) and not (message.repair or message.slim):
            continue
        if not isinstance(message, Message) or has_attachment(message):
            earlier = None
            continue
        # The first request after an edit is not the one before it with more at the end.
        if item.intact and not was_intact:
            earlier = None
        was_intact = item.intact
        if count := message.request_tokens:
            if earlier and _is_whole_step(between, message):
                step = _Step(count - (earlier.request_tokens or 0), sum(map(_as_counted, between)))
                # Some models forget the reasoning of a turn when the next one begins.
                forgotten = 0
                if any(each.role == "user" for each in between):
                    forgotten, reasoning = reasoning, 0
                if _LEAST * step.estimated - forgotten <= step.counted <= _MOST * step.estimated:
                    yield message, step
            earlier, between = message, []
        between.append(message)
        if thoughts := tuple(part for part in message.parts if isinstance(part, Thinking)):
            reasoning += tokens_of(replace(message, parts=thoughts))
        elif message.original_tokens and message.role == "assistant":  # An edit removes reasoning.
            reasoning += max(message.original_tokens - tokens_of(message), 0)


def _is_whole_step(between: Sequence[Message], reply: Message) -> bool:
    """The same model must have made both replies, and no edit may have dropped a result."""
    earlier = between[0]
    results = sum(each.role == "tool" for each in between)
    is_same_model = (earlier.engine, earlier.model) == (reply.engine, reply.model)
    return is_same_model and results >= len(earlier.calls)


def _as_counted(message: Message) -> int:
    return tokens_of(message) if message.original_tokens is None else message.original_tokens
