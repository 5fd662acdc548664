"""Text that hooks on prompts and tool calls gave the model, which Codex's own resume keeps.

It is held by the reply that follows it. A SessionStart hook's text is not, because Codex runs
that hook again for each new thread.
"""

from collections.abc import Iterable, Iterator

from omni_protocol.messages import Message, Opaque, Part

LABEL = "hooks.additional_context"


def as_part(texts: list[str], prompt: Message) -> Opaque:
    return Opaque({"hook": texts}, about=prompt.id)


def texts_of(part: Part) -> list[str]:
    return list(part.data.get("hook", ())) if isinstance(part, Opaque) else []


def texts_in(messages: Iterable[Message]) -> Iterator[str]:
    parts = (part for message in messages for part in message.parts)
    return ("".join(texts) for texts in map(texts_of, parts) if texts)
