"""An editor's content blocks as a message, and text as a block."""

import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

from omni_client.acp import params
from omni_client.acp.rpc import Json
from omni_client.inputs import attachment_of
from omni_client.terminal import visible
from omni_protocol.messages import Attachment, Text

Attachments = tuple[Attachment | Text, ...]


def message_in(blocks: Iterable[params.Block]) -> tuple[str, Attachments]:
    """A resource is attached, which makes it data, and its address stands where it was named."""
    pieces: list[str] = []
    attachments: list[Attachment | Text] = []
    for block in blocks:
        match block:
            case params.TextBlock():
                piece = block.text
            case params.ImageBlock():
                attachments.append(attachment_of(block.data, "image"))
                continue
            case params.LinkBlock():
                piece = _mention(block.uri)
            case params.ResourceBlock(resource):
                data = resource.blob if resource.text is None else resource.text.encode()
                attachments.append(attachment_of(data, unquote(resource.uri)))
                piece = _mention(resource.uri)
        if pieces and piece and not (pieces[-1][-1].isspace() or piece[0].isspace()):
            pieces.append("\n")
        pieces += filter(None, [piece])
    text = "".join(pieces)
    # An editor lets its user send a picture with no words, and a message needs some.
    return "(see the image)" if attachments and not text.strip() else text, tuple(attachments)


def _mention(uri: str) -> str:
    """In a form that no engine takes for a /command or an @file."""
    return f"<{quote(uri, safe=':/?#&=%+,~')}>"


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def fenced(text: str, language: str = "") -> str:
    """Markdown that shows `text` as it is."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{visible(text.rstrip())}\n{fence}"
