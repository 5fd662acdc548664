"""Messages from transcript lines."""

import time
from typing import Any

from msgspec.structs import replace

from omni_daemon.engines.claude.transcript import KIND, Line, RawLine, layout_of, portable
from omni_daemon.engines.common.timestamps import parse_time
from omni_daemon.formats.anthropic_blocks import blocks_of, parts_of
from omni_daemon.history.conversation import stable_id
from omni_protocol.messages import Message, Opaque, Part, Role


def new_message(
    role: Role, parts: tuple[Part, ...], line: Line, synthetic: bool, index: int = 0
) -> Message:
    if line.omni:
        return line.omni.message(role, parts)
    return Message(
        role,
        parts,
        id=stable_id(KIND, line.uuid, index),
        time=parse_time(line.timestamp, time.time()),
        engine=KIND,
        model=line.message.model if line.message else None,
        synthetic=synthetic,
        literal=role == "user",
    )


def sent_as(message: Message, raw: RawLine) -> Message:
    """Keeps the line too, since Claude Code wraps its text in a way that depends on the rest."""
    form = Opaque({"instead": portable(raw)}, message.id)
    return replace(message, parts=(*message.parts, form))


def block_list(content: str | list[Any]) -> list[Any]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def exact_parts(blocks: list[Any]) -> tuple[Part, ...]:
    """Parts from which the same bytes can be sent again."""
    parts = parts_of(blocks)
    layout = layout_of(blocks, blocks_of(parts))
    return (*parts, Opaque({"layout": layout})) if layout else parts
