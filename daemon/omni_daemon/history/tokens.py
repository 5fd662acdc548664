"""Estimating sizes. No tokenizer fits every vendor, and text averages about four bytes a token."""

import math
from collections.abc import Iterable

import msgspec

from omni_protocol.messages import (
    Attachment,
    Message,
    Opaque,
    Part,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)

BYTES_PER_TOKEN = 4
# Providers scale an image down to about this, however large its file.
_IMAGE_TOKENS = 1600
# A PDF is mostly fonts and pictures.
_DOCUMENT_BYTES_PER_TOKEN = 50


def _tokens_of_part(part: Part) -> int:
    match part:
        case Text() | Thinking():
            return math.ceil(len(part.text.encode()) / BYTES_PER_TOKEN)
        case ToolCall():
            return 1 + len(msgspec.json.encode((part.name, part.input))) // BYTES_PER_TOKEN
        case ToolResult():
            return sum(map(_tokens_of_part, part.content))
        case Attachment() if part.media_type.startswith("image/"):
            return _IMAGE_TOKENS
        case Attachment():
            return max(_IMAGE_TOKENS, len(part.data) // _DOCUMENT_BYTES_PER_TOKEN)
        case Opaque():
            return 0  # `Adapter.window` already leaves room for the engine's own items.


def tokens_of(message: Message) -> int:
    return sum(map(_tokens_of_part, message.parts))


def total_tokens(messages: Iterable[Message]) -> int:
    return sum(map(tokens_of, messages))
