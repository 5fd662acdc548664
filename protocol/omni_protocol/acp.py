"""What omni's two sides of the Agent Client Protocol share.

The daemon is a client of ACP agents, and `omni acp` is an agent for editors. Each side declares
the messages that it reads itself, because the two read different ones.
"""

from typing import Any

from msgspec import Struct

VERSION = 1
# An agent answers with this error code when its user must log in.
LOGIN_NEEDED = -32000

Json = dict[str, Any]


class Camel(Struct, rename="camel"):
    """A struct whose fields are in camelCase on the wire."""


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def image_block(media_type: str, data: str) -> Json:
    return {"type": "image", "mimeType": media_type, "data": data}
