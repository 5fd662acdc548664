"""A prompt as the input of a turn or a steer."""

import re

from omni_daemon.engines.codex.records import Json
from omni_daemon.formats.data_urls import data_url
from omni_protocol.messages import Attachment, Message, Text

# In a prompt, "$name" calls up a skill and "[@name](...)" a plugin.
_MENTION = re.compile(r"\$\w|\[@")
_PROMPT_CHARACTERS = 1024 * 1024


def must_be_history(prompt: Message) -> bool:
    """As history a prompt has no limit, and nothing in it is acted on."""
    text = prompt.text
    return len(text) > _PROMPT_CHARACTERS or bool(prompt.literal and _MENTION.search(text))


def pieces(prompt: Message) -> list[Json]:
    return [_piece(part) for part in prompt.parts if isinstance(part, Text | Attachment)]


def _piece(part: Text | Attachment) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    return {"type": "image", "url": data_url(part)}
