"""Attachments as `data:` URLs, the form in which OpenAI's APIs carry them."""

import re

from omni_protocol.messages import Attachment

_START = re.compile(r"data:([^;,]+)(?:;[^;,]+)*?;base64,")


def data_url(attachment: Attachment) -> str:
    return f"data:{attachment.media_type};base64,{attachment.data}"


def from_data_url(url: str, name: str | None = None) -> Attachment | None:
    """Returns None for any other kind of URL."""
    start = _START.match(url)
    return Attachment(start[1], url[start.end() :], name) if start else None
