"""JSON written by other programs."""

import json
import re
from typing import TypeVar

import msgspec

T = TypeVar("T")

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def decode(data: bytes, shape: type[T]) -> T:
    """Raises ValueError if `data` is not JSON of that shape.

    JavaScript writes half an emoji when it cuts a string, and msgspec rejects the whole document
    for it. Such halves, and bytes that are not UTF-8, become U+FFFD.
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
