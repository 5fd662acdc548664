"""From bytes to text: the files that users give omni, and the JSON that other programs write."""

import json
import re
from typing import TypeVar

import msgspec

from omni_protocol.errors import OmniError

T = TypeVar("T")

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def decoded(data: bytes, source: str) -> str:
    """The text of a user's file, in UTF-8, UTF-16 or UTF-32. Nothing in it is ever replaced."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message = f"{source}, line {line}: the text is not UTF-8."
        raise OmniError("usage", message, "Save or convert it as UTF-8.") from None


def decode(data: bytes, shape: type[T]) -> T:
    """Raises ValueError if `data` is not JSON of that shape.

    JavaScript writes half an emoji when it cuts a string, and msgspec rejects the whole document
    for it. Such halves, and bytes that are not UTF-8, become U+FFFD, as they do when an engine
    reads its own output. A user's file goes through `decoded` first.
    """
    try:
        try:
            return msgspec.json.decode(data, type=shape)
        except msgspec.ValidationError:
            raise
        except (msgspec.DecodeError, UnicodeDecodeError):
            text = json.dumps(json.loads(data.decode("utf-8-sig", "replace")), ensure_ascii=False)
            return msgspec.convert(json.loads(_LONE_SURROGATE.sub("\ufffd", text)), shape)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
