"""What a request to a model used. It holds no words of the conversation."""

import os
import time
from hashlib import blake2b
from typing import Annotated, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from omni_protocol.settings import Usage

Rate = Literal["standard", "fast", "unknown"]


def key_of(*identity: object) -> str:
    """Makes the key by which every copy of one request is known."""
    return blake2b(repr(identity).encode(), digest_size=8).hexdigest()


class Charge(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    key: Annotated[str, Meta(pattern=r"^[0-9a-f]{16}\Z")] = field(
        default_factory=lambda: os.urandom(8).hex()
    )
    time: float = field(default_factory=time.time)
    engine: str = ""
    model: str = ""
    """An empty engine or model is that of the session."""
    input_tokens: int = 0
    """This includes the tokens that were read from the cache, and those written to it."""
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    hour_write_tokens: int = 0
    """Those of the written tokens that are cached for an hour, which costs more."""
    output_tokens: int = 0
    cost: float | None = None
    """In US dollars, if the engine reports it."""
    rate: Rate = "standard"
    """It is unknown for a sum of requests, which does not tell their tiers."""

    @property
    def is_empty(self) -> bool:
        return not (self.input_tokens or self.output_tokens or self.cost)

    @property
    def usage(self) -> Usage:
        return Usage(self.input_tokens, self.output_tokens, self.cost)


def lump_sum(usage: Usage) -> Charge:
    """The charge for any number of requests, of which only the total is known."""
    return Charge(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cost=usage.cost,
        rate="unknown",
    )


def session_total(usage: Usage, created: float, updated: float) -> Charge:
    """The one charge of a session from a store or an export that kept only its total.

    An import gives a session another id, but keeps the time at which it was created.
    """
    return replace(lump_sum(usage), key=key_of("session", float(created)), time=updated)
