"""Whether a slim pays now. It makes each later request cheaper, and the next one miss the cache."""

from collections.abc import Sequence
from itertools import takewhile

from msgspec import Struct

from omni_daemon.history.context import ChainEntry
from omni_daemon.history.tokens import NEUTRAL, Scale
from omni_protocol.messages import Entry, Message, Note, Opaque

CACHE_SECONDS = 300
"""How long a provider keeps a prompt in its cache, as a rule."""
READ_PRICE = 0.1
"""What a token costs from the cache, where an ordinary one costs 1."""
SHARED_PROMPT = 20_000
"""About so much of an engine's own prompt comes before the history, and so stays in the cache."""
_LEAST_GAIN = 2000
"""Fewer tokens are not worth the loss of the model's reasoning and a reload of its engine."""
_LEAST_GAIN_IN_TURN = 30_000
"""There the model also has to read again some of the files that it is working on."""
_GROWTH_BETWEEN_CHECKS = 4000
# A prompt leads to at least about this many requests.
_REQUESTS_AHEAD = 3


class Cache(Struct, kw_only=True):
    """What the provider holds of a history. Its sizes are estimates, as those of a slim are."""

    seconds: int = CACHE_SECONDS
    uncached: int = 0
    """The size of what has changed or been added since the last request."""
    own_prompt: int = SHARED_PROMPT
    """The size of what the engine sends beside the history."""
    requests: int
    """How many were made since the context was last slimmed or replaced."""
    has_unmask: bool = True
    """The first slim adds that tool, and the tools come first in a request."""


class Pace:
    """Says when a turn has grown enough to weigh a slim again, which reads the whole history."""

    def __init__(self) -> None:
        self._growth = 0

    def add(self, message: Message) -> None:
        self._growth += NEUTRAL.of(message)

    def is_time(self) -> bool:
        if self._growth < _GROWTH_BETWEEN_CHECKS:
            return False
        self._growth = 0
        return True


def write_price(seconds: int) -> float:
    """What a token costs into a cache that lasts so long."""
    return 2 if seconds >= 3600 else 1.25


def pays(before: int, after: int, cache: Cache | None, *, in_turn: bool = False) -> bool:
    """Nobody knows how long a session will go on. So, as in the ski rental problem, a slim is due
    once the tokens that it would mask have cost as much as the cache that it would lose.
    """
    if (gain := before - after) < (_LEAST_GAIN_IN_TURN if in_turn else _LEAST_GAIN):
        return False
    if cache is None:
        return True
    lost_of_prompt = max(cache.own_prompt - SHARED_PROMPT * cache.has_unmask, 0)
    more_written = after + lost_of_prompt - min(cache.uncached, before)
    price = (write_price(cache.seconds) - READ_PRICE) * more_written
    # The gain has grown from nothing, so on average each request has carried half of it.
    return price <= READ_PRICE * gain * (cache.requests / 2 + _REQUESTS_AHEAD)


def cache_seconds(messages: Sequence[Message]) -> int:
    """An engine says in its state if the provider keeps its requests longer than usual."""
    for part in (part for each in reversed(messages) for part in each.parts):
        match part:
            case Opaque({"state": {"cache_seconds": seconds}}):
                return seconds if isinstance(seconds, int) else CACHE_SECONDS
    return CACHE_SECONDS


def cache_of(
    chain: Sequence[ChainEntry], context: Sequence[Message], engine: str, scale: Scale, now: float
) -> Cache | None:
    """Returns None if the next request of this engine will miss the cache whatever it holds."""
    seconds = cache_seconds(context)
    since_change = list(takewhile(lambda item: not _starts_anew(item.entry), reversed(chain)))
    messages = [(i.entry, i.intact) for i in since_change if isinstance(i.entry, Message)]
    replies = [(at, intact) for at, (each, intact) in enumerate(messages) if is_request(each)]
    # All before an intact reply is as it was when its request was made.
    if (newer := next((at for at, intact in replies if intact), None)) is None:
        return None
    last = messages[replies[0][0]][0]
    if last.engine != engine or last.time < now - seconds:
        return None
    uncached = NEUTRAL.total(each for each, _ in messages[: newer + 1])
    counted = messages[newer][0].request_tokens
    cached = NEUTRAL.total(context) - uncached
    return Cache(
        seconds=seconds,
        uncached=uncached,
        own_prompt=round(counted / scale.ratio) - cached if counted else SHARED_PROMPT,
        requests=len(replies),
        has_unmask=any(isinstance(item.entry, Note) and item.entry.slim for item in chain),
    )


def is_request(entry: Entry) -> bool:
    """Says whether the entry is a model's reply, and so stands for one request."""
    return isinstance(entry, Message) and entry.role == "assistant" and not entry.synthetic


def _starts_anew(entry: Entry) -> bool:
    if isinstance(entry, Note):
        return bool(entry.slim or entry.repair)
    return not isinstance(entry, Message)
