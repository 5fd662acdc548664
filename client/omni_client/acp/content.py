"""Converts an editor's content blocks to a message, and text to a code block."""

from collections.abc import Iterable
from urllib.parse import quote, unquote

from omni_client.acp import params
from omni_client.interact.inputs import attachment_of
from omni_client.terminal import visible
from omni_protocol.markdown import fenced
from omni_protocol.messages import Attachment, Text

Attachments = tuple[Attachment | Text, ...]


def message_in(blocks: Iterable[params.Block]) -> tuple[str, Attachments]:
    """A resource becomes an attachment, and its URI stays at its place in the text."""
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
    """Quotes the URI, so that no engine takes it for a /command or an @file."""
    return f"<{quote(uri, safe=':/?#&=%+,~')}>"


def code_block(text: str, language: str = "") -> str:
    """Returns Markdown that shows `text` literally, with control characters spelled out."""
    return fenced(visible(text.rstrip()), language)
