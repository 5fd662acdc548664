"""Whether a slim pays now. It makes each later request cheaper, and the next one miss the cache."""

from collections.abc import Sequence

from omni_daemon.history.context import ChainEntry
from omni_daemon.history.tokens import NEUTRAL
from omni_protocol.messages import Message, Note, Opaque

CACHE_SECONDS = 300
"""How long a provider keeps a prompt in its cache, as a rule."""
READ_PRICE, WRITE_PRICE = 0.1, 1.25
"""What a token costs from the cache and into it, where an ordinary one costs 1."""
LEAST_GAIN = 2000
"""Fewer tokens are not worth the loss of the model's reasoning and a reload of its engine."""
# A slim must pay for itself within this many requests.
_REQUESTS = 15
# The first slim adds a tool, so the engine's own prompt of about this size misses the cache too.
_ENGINE_PROMPT = 20_000


def pays(before: int, after: int, *, uncached: int | None, is_first: bool) -> bool:
    """`uncached` is how much of `before` would miss the cache anyway, or None for everything."""
    if (gain := before - after) < LEAST_GAIN:
        return False
    if uncached is None:
        return True
    unslimmed = WRITE_PRICE * uncached + READ_PRICE * max(before - uncached, 0)
    slimmed = WRITE_PRICE * after + (WRITE_PRICE - READ_PRICE) * _ENGINE_PROMPT * is_first
    return slimmed - unslimmed <= READ_PRICE * gain * _REQUESTS


def cache_seconds(messages: Sequence[Message]) -> int:
    """An engine says in its state if the provider keeps its requests longer than usual."""
    for part in (part for each in reversed(messages) for part in each.parts):
        match part:
            case Opaque({"state": {"cache_seconds": seconds}}):
                return seconds if isinstance(seconds, int) else CACHE_SECONDS
    return CACHE_SECONDS


def uncached_tokens(chain: Sequence[ChainEntry], engine: str, since: float) -> int | None:
    """Returns how much of the context has changed since the last request, or None for all of it.

    The cache has lapsed if that request was made before the time `since`.
    """
    last = next((item for item in reversed(chain) if _is_reply(item)), None)
    if not (last and isinstance(reply := last.entry, Message)):
        return None
    if reply.engine != engine or reply.time < since:
        return None
    tokens = 0
    for item in reversed(chain):
        if item.intact and _is_reply(item):
            return tokens  # All before it is as it was when that request was made.
        if isinstance(entry := item.entry, Message):
            tokens += NEUTRAL.of(entry)
        elif not isinstance(entry, Note) or entry.slim or entry.repair:
            break
    return None


def _is_reply(item: ChainEntry) -> bool:
    entry = item.entry
    return isinstance(entry, Message) and entry.role == "assistant" and not entry.synthetic
