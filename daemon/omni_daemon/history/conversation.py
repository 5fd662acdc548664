"""A conversation as read from a file, before it is a session."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, MutableSequence
from hashlib import blake2b
from itertools import islice

from msgspec import Struct, field

from omni_daemon.history.openings import is_small_talk, opening_line
from omni_protocol.messages import Entry, Message

TITLE_WIDTH = 60
_MOST_PROMPTS = 20
_COMMAND = re.compile(r"/[\w:.-]*(?:\s|$)")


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


def typed_texts(entries: Iterable[Entry]) -> Iterator[str]:
    """Yields the words of the first few prompts that a person wrote."""
    prompts = (each for each in entries if isinstance(each, Message) and each.role == "user")
    typed = (prompt.own_text for prompt in prompts if not prompt.synthetic)
    return islice(filter(str.strip, typed), _MOST_PROMPTS)


def title_from(entries: Iterable[Entry]) -> str:
    """Returns the opening of the first prompt that is neither a slash command nor small talk.

    If all are, the longest of them tells the most.
    """
    fallback = ""
    for text in typed_texts(entries):
        line = opening_line(text, TITLE_WIDTH)
        if not (_COMMAND.match(text) or is_small_talk(line)):
            return line
        fallback = max(fallback, line, key=len)
    return fallback


def stable_id(*identity: object) -> str:
    """Makes a message id from `identity` alone, so that a second import finds it again."""
    return "m" + blake2b(repr(identity).encode(), digest_size=8).hexdigest()
