"""A conversation as read from a file, before it is a session."""

from collections import Counter
from collections.abc import MutableSequence
from hashlib import blake2b

from msgspec import Struct, field

from omni_protocol.messages import Entry


class Conversation(Struct, kw_only=True):
    entries: MutableSequence[Entry]
    source_id: str | None = None
    """The engine's own id for it."""
    engine: str | None = None
    model: str | None = None
    title: str | None = None
    cwd: str | None = None
    system: str | None = None
    skipped: Counter[str] = field(default_factory=Counter)
    """How many records were left out, by reason: {"damaged line": 1}."""
    warnings: list[str] = []


def stable_id(*identity: object) -> str:
    """A message id that is the same each time its record is read, so a new import finds it."""
    return "m" + blake2b(repr(identity).encode(), digest_size=8).hexdigest()
