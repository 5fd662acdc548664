"""Text that a hook added to a prompt. The reply keeps it for as long as that prompt is there."""

import re
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from omni_daemon.engines.gemini.records import Piece, Record, pieces
from omni_protocol.messages import Message, Opaque, Part

_TAGGED = re.compile("<hook_context>(.*)</hook_context>", re.DOTALL)
_KEY = "hook_context"


def in_record(record: Record) -> list[str]:
    found = (_TAGGED.fullmatch(piece.text or "") for piece in pieces(record.content)[1:])
    return [] if record.omni else [each[1] for each in found if each]


def kept_in(reply: Message, texts: Iterable[str], prompt_id: str) -> Message:
    parts = (Opaque({_KEY: text}, about=prompt_id) for text in texts)
    return replace(reply, parts=(*reply.parts, *parts))


def text_of(part: Part) -> str | None:
    text = part.data.get(_KEY) if isinstance(part, Opaque) and isinstance(part.data, dict) else None
    return text if isinstance(text, str) else None


def by_prompt(messages: Iterable[Message]) -> dict[str | None, list[str]]:
    texts = defaultdict[str | None, list[str]](list)
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, Opaque) and (text := text_of(part)):
            texts[part.about].append(text)
    return dict(texts)


def as_piece(text: str) -> Piece:
    return Piece(text=f"<hook_context>{text}</hook_context>")
