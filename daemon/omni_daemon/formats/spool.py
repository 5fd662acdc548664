"""Holding the entries of a file that is too large for memory."""

import os
import tempfile
import weakref
from array import array
from collections.abc import MutableSequence
from pathlib import Path
from typing import Any

import msgspec

from omni_protocol import limits
from omni_protocol.messages import Entry

_LARGE_BYTES = 16 * limits.MIB
_decode = msgspec.json.Decoder[Entry](Entry).decode


def entries_for(path: Path) -> MutableSequence[Entry]:
    return Spool() if path.stat().st_size > _LARGE_BYTES else []


class Spool(MutableSequence[Entry]):
    """A list that keeps its entries as lines in a temporary file. It does not support slices."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the list)
        weakref.finalize(self, self._file.close)
        self._offsets = array("q")

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, place: Any) -> Any:
        self._file.seek(self._offsets[place])
        return _decode(self._file.readline())

    def __setitem__(self, place: Any, entry: Any) -> None:
        self._offsets[place] = self._write(entry)

    def __delitem__(self, place: Any) -> None:
        del self._offsets[place]

    def insert(self, place: int, entry: Entry) -> None:
        self._offsets.insert(place, self._write(entry))

    def _write(self, entry: Entry) -> int:
        offset = self._file.seek(0, os.SEEK_END)
        self._file.write(msgspec.json.encode(entry) + b"\n")
        return offset
