"""A conversation as read from a file, before it is a session."""

from collections import Counter
from collections.abc import Iterable, MutableSequence
from hashlib import blake2b

from msgspec import Struct, field

from omni_protocol.messages import Entry, Message, first_line

TITLE_WIDTH = 60


class Conversation(Struct, kw_only=True):
    entries: MutableSequence[Entry]
    source_id: str | None = None
    """The id that the engine gave the conversation."""
    engine: str | None = None
    model: str | None = None
    title: str | None = None
    cwd: str | None = None
    system: str | None = None
    skipped: Counter[str] = field(default_factory=Counter)
    """How many records were left out, by reason: {"damaged line": 1}."""
    warnings: list[str] = []


def title_from(entries: Iterable[Entry]) -> str:
    """Returns the first line of the first prompt that is not a slash command."""
    prompts = (each for each in entries if isinstance(each, Message) and each.role == "user")
    typed = (prompt.own_text for prompt in prompts if not prompt.synthetic)
    return first_line(
        next((text for text in typed if text.strip() and text[0] != "/"), ""), TITLE_WIDTH
    )


def stable_id(*identity: object) -> str:
    """Makes a message id from `identity` alone, so that a second import finds it again."""
    return "m" + blake2b(repr(identity).encode(), digest_size=8).hexdigest()
