"""From bytes to text: the files that users give omni, and the JSON that other programs write."""

import re
from contextlib import suppress
from typing import TypeVar

import msgspec

from omni_protocol.errors import OmniError

T = TypeVar("T")

# Group 1 is half of a surrogate pair. An escaped backslash and a whole pair are matched too, so
# that the search steps over them.
_ESCAPES = re.compile(r"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(u[dD][89a-fA-F]\w\w))")


def decode_text(data: bytes, source: str) -> str:
    """Returns the text of a user's file, read as `json.loads` would: UTF-8, UTF-16 or UTF-32.

    Nothing is ever replaced. Other bytes raise an error that names `source` and the line.
    """
    import json  # Every send imports this module, and few have a file.

    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message = f"{source}, line {line}: the text is not UTF-8."
        raise OmniError("usage", message, "Save or convert it as UTF-8.") from None


def decode_json(data: bytes, as_type: type[T]) -> T:
    """Reads JSON that another program wrote. Raises ValueError if it is not of that type.

    Bytes that are not UTF-8 become U+FFFD, as they do when an engine reads its own output. A
    user's file must go through `decode_text` first, which refuses them.
    """
    try:
        # Nearly every line is sound, and repairing them all would slow an import by a sixth.
        with suppress(ValueError):
            return msgspec.json.decode(data, type=as_type)
        text = without_half_pairs(data.decode("utf-8-sig", "replace"))
        return msgspec.json.decode(text, type=as_type)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def without_half_pairs(json_text: str) -> str:
    """Replaces each escaped half of a surrogate pair with U+FFFD.

    JavaScript writes such a half when it cuts a string inside an emoji, and msgspec would reject
    the whole document for it.
    """
    return _ESCAPES.sub(lambda escape: r"\ufffd" if escape[1] else escape[0], json_text)
