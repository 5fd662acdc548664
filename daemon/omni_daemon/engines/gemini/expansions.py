"""What Gemini CLI's own interface adds to a prompt: the files and resources that it names with `@`.

They follow the prompt's words in the same record. Over ACP, Gemini expands only a link.
"""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import TypeGuard

from msgspec.structs import replace

from omni_daemon.engines.acp import wire
from omni_daemon.engines.gemini.records import KIND
from omni_protocol.acp import Json, text_block
from omni_protocol.messages import (
    Attachment,
    Expansion,
    Message,
    Part,
    Text,
    expansion_of,
    is_attached,
)

_OPENING = Text("\n--- Content from referenced files ---")
_LABEL = re.compile(r"\nContent from @(.+):\n")
_EMBEDDED = Text("\n--- Content from referenced context ---")
_MENTION = re.compile(r"""(?<![\w\\])@(?:"([^"\n]+)"|((?:\\.|[^\s,;!?()\[\]{}."'`]|\.(?=\S))+))""")
COMMAND = Expansion(engine=KIND, record="command")
"""Marks the prompt that a command stands for, which the model gets in place of what was typed."""


def as_delivered(message: Message) -> Message:
    if not any(expansion_of(part) == COMMAND for part in message.parts):
        return message
    kept = (part for part in message.parts if is_attached(part))
    return replace(message, parts=tuple(kept))


def mention(path: str) -> str:
    return f"@{path}" if _MENTION.fullmatch(f"@{path}") else f'@"{path}"'


def linked_blocks(prompt: Message, cwd: str) -> list[Json]:
    """Returns the prompt with a link for each `@path` that exists. It blocks."""
    blocks = [
        block
        for part in prompt.parts
        for block in (_with_links(part, cwd) if _may_mention(part, prompt) else wire.blocks([part]))
    ]
    if not linked_paths(blocks):
        return wire.blocks(prompt.parts)
    # Beside a link, Gemini drops an image unless it is a resource, whose name joins the words.
    images = [block for block in blocks if block["type"] == "image"]
    embedded = (each for image in images for each in (text_block(" "), _embedded(image)))
    return [*(block for block in blocks if block["type"] != "image"), *embedded]


def _may_mention(part: Part, prompt: Message) -> TypeGuard[Text]:
    is_words = not is_attached(part) or expansion_of(part) == COMMAND
    return isinstance(part, Text) and is_words and not prompt.literal


def _with_links(part: Text, cwd: str) -> Iterator[Json]:
    start = 0
    for found in _MENTION.finditer(part.text):
        path = found[1] or re.sub(r"\\(.)", r"\1", found[2])
        if os.path.exists(os.path.join(cwd, path)):
            yield text_block(part.text[start : found.start()])
            yield {"type": "resource_link", "name": path, "uri": f"file://{path}"}
            start = found.end()
    yield text_block(part.text[start:])


def _embedded(image: Json) -> Json:
    resource = {"uri": "image", "mimeType": image["mimeType"], "blob": image["data"]}
    return {"type": "resource", "resource": resource}


def linked_paths(blocks: Sequence[Json]) -> list[str]:
    return [block["name"] for block in blocks if block["type"] == "resource_link"]


def files_added(recorded: Sequence[Part]) -> tuple[Text | Attachment, ...]:
    """Takes the parts of a live prompt as Gemini has filed it."""
    parts = with_referenced_files(list(takewhile(lambda part: part != _EMBEDDED, recorded)))
    return tuple(part for part in parts if isinstance(part, Text | Attachment) and part.expansion)


def with_referenced_files(parts: Sequence[Part]) -> list[Part]:
    """Makes one named part of each file's pieces. Their text stays as the model got it."""
    if _OPENING not in parts[1:]:
        return list(parts)
    start = parts.index(_OPENING, 1)
    expansion = Expansion(engine=KIND)
    files: list[Text | Attachment] = []
    for part in parts[start:]:
        label = _LABEL.fullmatch(part.text) if isinstance(part, Text) else None
        match part, files[-1:]:
            # The opening joins the first file, and a file's text joins its label.
            case Text(text), [Text() as last] if not label or last.text == _OPENING.text:
                name = label[1] if label else last.name
                files[-1] = Text(last.text + text, name, expansion)
            case Text(text), _:
                files.append(Text(text, label[1] if label else "referenced files", expansion))
            case Attachment(), _:
                files.append(replace(part, expansion=expansion))
    return [*parts[:start], *files]
