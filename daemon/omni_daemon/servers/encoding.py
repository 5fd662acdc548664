"""Encoding an answer of any size without holding up the event loop.

One call to msgspec holds Python's lock until it returns, even in a thread. So does freeing a list.
The long lists in an answer are therefore encoded, and let go of, a slice at a time.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

import msgspec
import trio
from msgspec import Raw, Struct, structs

_SLICE = 200
# JSON never holds this byte, so it can mark the place of a long list.
_GAP = b"\0"


def _has_a_long_list(value: object) -> bool:
    fields = structs.astuple(value) if isinstance(value, Struct) else ()
    return any(len(field) > _SLICE for field in fields if type(field) is list)


class Encoding:
    """It keeps no reference to the value itself, which the caller should drop."""

    def __init__(self, value: object, encode: Callable[[Any], bytes] = msgspec.json.encode) -> None:
        self._lists: list[deque[list[Any]]] = []
        self._around = encode(self._with_gaps(value)).split(_GAP)

    async def finish(self) -> bytes:
        return await trio.to_thread.run_sync(self._fill_gaps) if self._lists else self._around[0]

    def _with_gaps(self, value: object) -> object:
        if isinstance(value, list) and len(value) > _SLICE:
            starts = range(0, len(value), _SLICE)
            self._lists.append(deque(value[at : at + _SLICE] for at in starts))
            return Raw(_GAP)
        if isinstance(value, list) and any(map(_has_a_long_list, value)):
            return list(map(self._with_gaps, value))
        if isinstance(value, Struct):
            fields = structs.asdict(value).items()
            changed = {
                name: new for name, old in fields if (new := self._with_gaps(old)) is not old
            }
            return structs.replace(value, **changed) if changed else value
        return value

    def _fill_gaps(self) -> bytes:
        pieces = self._around[:1]
        for slices, following in zip(self._lists, self._around[1:], strict=True):
            pieces.append(b"[")
            while slices:
                pieces += msgspec.json.encode(slices.popleft())[1:-1], b"," if slices else b"]"
            pieces.append(following)
        return b"".join(pieces)
