"""JSON written by other programs."""

import json
import re
from functools import cache
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


@cache
def _decoder(shape: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape)


def decode(data: bytes, shape: type[T]) -> T:
    """Raises ValueError if `data` is not JSON of that shape.

    JavaScript writes half an emoji when it cuts a string, and msgspec rejects the whole document
    for it. Such halves, and bytes that are not UTF-8, become U+FFFD.
    """
    result: T
    try:
        try:
            result = _decoder(shape).decode(data)
        except msgspec.ValidationError:
            raise
        except (msgspec.DecodeError, UnicodeDecodeError):
            text = json.dumps(json.loads(data.decode("utf-8-sig", "replace")), ensure_ascii=False)
            result = msgspec.convert(json.loads(_LONE_SURROGATE.sub("\ufffd", text)), shape)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return result
