"""What a provider sees when it opens an attachment."""

import re
from base64 import b64decode
from io import BytesIO

from msgspec import Struct

_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8",
    "image/webp": rb"(?s)RIFF....WEBP",
    "application/pdf": rb"%PDF",
}
# Pillow does not open an image with about this many pixels to a side, or more.
_HUGE_SIDE = 10_000


class File(Struct):
    """What cannot be read has no type and no size."""

    media_type: str | None = None
    width: int = 0
    height: int = 0
    pages: int = 0
    is_encrypted: bool = False


def examine(base64: str) -> File:
    try:
        data = b64decode(base64)
    except ValueError:
        return File()
    kind = next((kind for kind, start in _SIGNATURES.items() if re.match(start, data)), None)
    if kind is None:
        return File()
    if kind == "application/pdf":
        # Pages in compressed streams are not found, so such a file counts as one page.
        pages = len(re.findall(rb"/Type\s*/Page\b", data))
        return File(kind, pages=pages or 1, is_encrypted=b"/Encrypt" in data)

    from PIL import Image

    try:
        with Image.open(BytesIO(data)) as image:
            return File(kind, width=image.width, height=image.height)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        return File(kind, width=_HUGE_SIDE, height=_HUGE_SIDE)
    except (OSError, ValueError):
        return File(kind)
