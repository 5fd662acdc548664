"""Which reasoning a model gets. Claude Code sends it only to the model that made it."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from omni_daemon.engines.claude.records import held, is_content
from omni_protocol.messages import Message, Opaque, Part, Thinking

# A provider may put a region before the name, and a date after it.
_FULL_NAME = re.compile(r"claude-([a-z]+)((?:-\d{1,2}(?!\d))+)")
_ALIAS = re.compile(r"(opus|sonnet|haiku|fable)(?:\[1m\])?")
_FIRST_TO_BIND = (5, 1)


def is_other_model(maker: str | None, model: str | None) -> bool:
    """Whether they surely differ. `model` may be an alias, which names no version."""
    if not (model and (made := _FULL_NAME.search(maker or ""))):
        return False
    if full := _FULL_NAME.search(model):
        return _identity(full) != _identity(made)
    return bool((alias := _ALIAS.fullmatch(model)) and alias[1] != made[1])


def may_bind_reasoning(model: str | None) -> bool:
    """Whether the API may refuse this model's reasoning once something before it has changed."""
    name = _FULL_NAME.search(model or "")
    return not name or tuple(map(int, name[2].split("-")[1:])) >= _FIRST_TO_BIND


def _identity(name: re.Match[str]) -> str:
    return name[0].removesuffix("-0")


def is_reasoning(part: Part) -> bool:
    match part:
        case Thinking() | Opaque({"type": "redacted_thinking"}):
            return True
    return False


def for_model(message: Message, model: str | None) -> Message:
    """Returns the message as this model gets it."""
    is_foreign = any(map(is_reasoning, message.parts)) and is_other_model(message.model, model)
    return without_blocks(message, is_reasoning) if is_foreign else message


def without_blocks(message: Message, is_left_out: Callable[[Part], bool]) -> Message:
    """The other blocks keep their layout, so that they are sent as the same bytes."""
    blocks = [part for part in message.parts if is_content(part)]

    def fitted(part: Part) -> Part:
        layout = held(part, "layout")
        if not (isinstance(layout, list) and len(layout) == len(blocks)):
            return part
        pairs = zip(layout, blocks, strict=True)
        return Opaque({"layout": [each for each, block in pairs if not is_left_out(block)]})

    return replace(message, parts=tuple(fitted(p) for p in message.parts if not is_left_out(p)))
