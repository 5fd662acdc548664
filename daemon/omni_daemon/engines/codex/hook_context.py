"""Text that hooks on prompts and tool calls gave the model, which Codex's own resume keeps.

It is held by the reply that follows it. A SessionStart hook's text is part of the setting that
state.py carries, because Codex runs that hook again for a thread that starts without the setting.
"""

from collections.abc import Iterable, Iterator

from omni_daemon.engines.codex.records import METADATA, Json
from omni_protocol.messages import Message, Opaque, Part

LABEL = "hooks.additional_context"


def as_part(texts: list[str], prompt: Message) -> Opaque:
    return Opaque({"hook": texts}, about=prompt.id)


def texts_among(items: Iterable[Json]) -> Iterator[str]:
    for item in items:
        if LABEL in (item.get(METADATA) or {}).get("content_item_kinds", ()):
            yield "".join(piece["text"] for piece in item["content"])


def texts_of(part: Part) -> list[str]:
    return list(part.data.get("hook", ())) if isinstance(part, Opaque) else []


def texts_in(messages: Iterable[Message]) -> Iterator[str]:
    parts = (part for message in messages for part in message.parts)
    return ("".join(texts) for texts in map(texts_of, parts) if texts)
