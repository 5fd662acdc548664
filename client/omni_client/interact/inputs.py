"""Text and files that the user hands to a command."""

import binascii
import os
import select
import sys
from typing import BinaryIO

from omni_client import terminal
from omni_protocol import limits
from omni_protocol.decoding import decode_text
from omni_protocol.errors import OmniError
from omni_protocol.messages import Attachment, Text

_PATIENCE_SECONDS = 1
# Types are detected by content, because a provider refuses an image whose stated type is wrong.
_MEDIA_TYPES = (
    (0, b"\x89PNG\r\n\x1a\n", "image/png"),
    (0, b"\xff\xd8\xff", "image/jpeg"),
    (0, b"GIF87a", "image/gif"),
    (0, b"GIF89a", "image/gif"),
    (8, b"WEBPVP8", "image/webp"),
    (0, b"%PDF-", "application/pdf"),
)


def _read(stream: BinaryIO, source: str, limit: int) -> bytes:
    data = stream.read(limit + 1)
    if len(data) > limit:
        message = f"{source} is over {limit // limits.MIB} MiB."
        raise OmniError("too_large", message, "Give less, or ask the agent to read the file.")
    return data


def _read_file(path: str, limit: int) -> bytes:
    try:
        with open(path, "rb") as file:
            return _read(file, path, limit)
    except OSError as error:
        raise OmniError(
            "usage", f"Cannot read {path}: {error.strerror}.", "Check the path."
        ) from None


def text_file(path: str) -> str:
    """A path of - is standard input."""
    return piped_text() if path == "-" else decode_text(_read_file(path, limits.TEXT_BYTES), path)


def piped_text() -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    if not select.select([sys.stdin], [], [], _PATIENCE_SECONDS)[0]:
        terminal.notice("Waiting for standard input to end. Add </dev/null if there is none.")
    return decode_text(
        _read(sys.stdin.buffer, "Standard input", limits.TEXT_BYTES), "Standard input"
    )


def attachment(path: str) -> Attachment | Text:
    return attachment_of(_read_file(path, limits.ATTACHMENT_BYTES), os.path.basename(path))


def attachment_of(data: bytes, name: str) -> Attachment | Text:
    for offset, signature, media_type in _MEDIA_TYPES:
        if data.startswith(signature, offset):
            return Attachment(media_type, binascii.b2a_base64(data, newline=False).decode(), name)
    try:
        return Text(f"Attached file {name}:\n\n{decode_text(data, name)}", name)
    except OmniError as error:
        hint = "Attach a PNG, JPEG, GIF or WebP image, a PDF, or UTF-8 text."
        raise OmniError("usage", error.problem.message, hint) from None
