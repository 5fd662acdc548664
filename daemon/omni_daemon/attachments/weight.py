"""Estimating an attachment's tokens from its headers, quickly enough for the daemon's loop."""

import math
import re
import struct
import zlib
from base64 import b64decode
from contextlib import suppress
from typing import NamedTuple

from omni_protocol.messages import Attachment


class _Rates(NamedTuple):
    patch_side: int
    """An image costs a token for each square with a side of this many pixels."""
    image: int
    """A larger image is scaled down to this many tokens."""
    page: int


_RATES = {
    "anthropic": _Rates(patch_side=28, image=4784, page=2300),
    "openai": _Rates(patch_side=32, image=2500, page=1500),
    "google": _Rates(patch_side=24, image=1120, page=560),
}
_USUAL_RATES = _Rates(patch_side=28, image=2500, page=1500)
_USUAL_IMAGE_SIZE = (1100, 1100)
_USUAL_PAGE_BYTES = 100_000

# A JPEG's size follows its metadata, which may hold a thumbnail and a color profile.
_HEADER_CHARACTERS = (64, 400_000)
_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
# The root of a PDF's page tree is near one of its ends.
_PDF_END_CHARACTERS = 1_000_000
_PAGE_TREE = re.compile(rb"/Type\s*/Pages\b")
_PAGE_COUNT = re.compile(rb"/Count\s+(\d{1,6})")
_OBJECT_STREAM = re.compile(rb"/ObjStm\b.{0,300}?stream\r?\n", re.DOTALL)
_MOST_OBJECT_STREAMS = 40
_STREAM_BYTES = 200_000


def attachment_tokens(attachment: Attachment, vendor: str = "") -> int:
    """Weighs an image by its pixels and a PDF by its pages, at the vendor's rates if known."""
    rates = _RATES.get(vendor, _USUAL_RATES)
    if is_pdf(attachment):
        return pdf_pages(attachment) * rates.page
    sides = image_size(attachment) or _USUAL_IMAGE_SIZE
    return min(rates.image, math.prod(math.ceil(side / rates.patch_side) for side in sides))


def is_pdf(attachment: Attachment) -> bool:
    # Readers allow other bytes before the signature.
    opening = _decoded(attachment.data[:1400])
    is_declared = attachment.media_type == "application/pdf"
    return opening.startswith(b"%PDF-") or (is_declared and b"%PDF-" in opening)


def image_size(attachment: Attachment) -> tuple[int, int] | None:
    """Returns the width and height of a PNG, JPEG, GIF or WebP image."""
    for characters in _HEADER_CHARACTERS:
        with suppress(struct.error):
            return _size_in(_decoded(attachment.data[:characters]))
    return None


def _size_in(header: bytes) -> tuple[int, int] | None:
    if header.startswith(b"\x89PNG"):
        return struct.unpack_from(">II", header, 16)
    if header.startswith(b"GIF8"):
        return struct.unpack_from("<HH", header, 6)
    if header.startswith(b"\xff\xd8"):
        return _jpeg_size(header)
    if header.startswith(b"WEBPVP8 ", 8):
        width, height = struct.unpack_from("<HH", header, 26)
        return width & 0x3FFF, height & 0x3FFF
    if header.startswith(b"WEBPVP8L", 8):
        (bits,) = struct.unpack_from("<I", header, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    if header.startswith(b"WEBPVP8X", 8):
        width, height = (int.from_bytes(header[at : at + 3], "little") for at in (24, 27))
        return width + 1, height + 1
    return None


def _jpeg_size(header: bytes) -> tuple[int, int] | None:
    at = 2
    while True:
        lead, marker, length = struct.unpack_from(">BBH", header, at)
        if lead != 0xFF:
            return None
        if marker in _JPEG_FRAMES:
            height, width = struct.unpack_from(">HH", header, at + 5)
            return width, height
        at += 2 + length


def pdf_pages(attachment: Attachment) -> int:
    """Returns the count in the PDF's page tree, or else a guess from its size."""
    data = attachment.data
    if len(data) > 2 * _PDF_END_CHARACTERS:
        data = data[:_PDF_END_CHARACTERS] + data[-_PDF_END_CHARACTERS:]
    ends = _decoded(data)
    counts = _page_counts(ends)
    # Newer files compress their objects.
    for found in [*_OBJECT_STREAM.finditer(ends)][-_MOST_OBJECT_STREAMS:]:
        with suppress(zlib.error):
            stream = ends[found.end() : found.end() + _STREAM_BYTES]
            counts += _page_counts(zlib.decompressobj().decompress(stream, _STREAM_BYTES))
    return max(counts, default=0) or 1 + len(attachment.data) // _USUAL_PAGE_BYTES


def _page_counts(objects: bytes) -> list[int]:
    """An outline has a count too, so only a dictionary that is a page tree is read."""
    trees = (each for each in objects.split(b">>") if b"/Count" in each and _PAGE_TREE.search(each))
    return [int(count) for tree in trees for count in _PAGE_COUNT.findall(tree)]


def _decoded(data: str) -> bytes:
    try:
        return b64decode(data + "==")
    except ValueError:
        return b""
