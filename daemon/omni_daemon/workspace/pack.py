"""Adding objects to an archive as one pack, in the format of gitformat-pack(5).

Starting `git fast-import` would take longer than all the rest of a small snapshot.
"""

import hashlib
import os
import struct
import zlib
from collections import Counter, deque
from collections.abc import Container
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import IO, Literal

import trio

from omni_daemon.workspace.records import Drafts
from omni_protocol.limits import MIB

Kind = Literal[b"commit", b"tree", b"blob"]
_Entries = list[tuple[bytes, bytes]]
"""Each object's id, and its bytes in the pack."""

_NUMBERS = {b"commit": 1, b"tree": 2, b"blob": 3}
_LEVEL = 1
_THREADS = min(os.cpu_count() or 1, 8)
_LARGE_OFFSET = 1 << 31


def object_id(kind: Kind, content: bytes) -> bytes:
    digest = hashlib.sha1(b"%s %d\0" % (kind, len(content)), usedforsecurity=False)
    digest.update(content)
    return digest.digest()


class Pack(ExitStack):
    """It is thrown away unless `finish` is called. It skips the objects that are `stored`."""

    def __init__(self, archive_folder: Path, stored: Container[bytes]) -> None:
        super().__init__()
        self._draft, self._stored = archive_folder / "objects/pack/tmp_snapshot", stored
        self._added: set[bytes] = set()
        self._places: dict[bytes, tuple[int, int]] = {}
        """By id, each written object's checksum and offset."""
        self._batch: list[tuple[bytes, Kind, bytes]] = []
        self._batch_bytes, self._is_finished = 0, False
        self._compressing: deque[Future[_Entries]] = deque()

    @cached_property
    def _file(self) -> IO[bytes]:
        self.callback(self._discard)
        file = self.enter_context(self._draft.open("w+b"))
        file.write(_header(0))
        return file

    def _discard(self) -> None:
        if not self._is_finished:
            self._draft.unlink(missing_ok=True)

    @cached_property
    def _threads(self) -> ThreadPoolExecutor:
        return self.enter_context(ThreadPoolExecutor(_THREADS))

    def add(self, kind: Kind, content: bytes, *, known: bytes = b"") -> bytes:
        """Returns the object's id. `known` is that of one which the archive has."""
        key = object_id(kind, content)
        if self._is_new(key, known):
            self._batch.append((key, kind, content))
            self._batch_bytes += len(content)
        if self._batch_bytes > MIB // 2:
            self._compressing.append(self._threads.submit(_compress, self._batch))
            self._batch, self._batch_bytes = [], 0
            if len(self._compressing) > _THREADS:
                self._write(self._compressing.popleft().result())
        return key

    def add_file(self, place: bytes, *, known: bytes) -> bytes:
        # `open` makes twice as many system calls, and a first snapshot has thousands of files.
        descriptor = os.open(place, os.O_RDONLY)
        try:
            while (size := os.fstat(descriptor).st_size) > MIB:
                if key := self._stream(descriptor, size, known):
                    return key
                os.lseek(descriptor, 0, os.SEEK_SET)  # It shrank meanwhile, as a log may.
            content = b""
            while len(content) < size and (more := os.read(descriptor, size - len(content))):
                content += more
        finally:
            os.close(descriptor)
        return self.add(b"blob", content, known=known)

    def _stream(self, descriptor: int, size: int, known: bytes) -> bytes | None:
        offset, packer = self._file.tell(), zlib.compressobj(_LEVEL)
        digest = hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)
        self._file.write(start := _entry_header(b"blob", size))
        checksum = zlib.crc32(start)
        while size and (chunk := os.read(descriptor, min(size, MIB))):
            trio.from_thread.check_cancelled()
            size -= len(chunk)
            digest.update(chunk)
            self._file.write(packed := packer.compress(chunk) + (b"" if size else packer.flush()))
            checksum = zlib.crc32(packed, checksum)
        if not size and self._is_new(digest.digest(), known):
            self._places[digest.digest()] = checksum, offset
        else:
            self._file.truncate(self._file.seek(offset))
        return None if size else digest.digest()

    def _is_new(self, key: bytes, known: bytes) -> bool:
        if key == known or key in self._added or key in self._stored:
            return False
        self._added.add(key)
        return True

    def _write(self, entries: _Entries) -> None:
        offset = self._file.tell()
        for key, entry in entries:
            self._places[key] = zlib.crc32(entry), offset
            offset += len(entry)
        self._file.write(b"".join(entry for _, entry in entries))

    def finish(self) -> Drafts:
        """Returns the pack, and then its index, by which git finds it."""
        self._write(_compress(self._batch))
        for batch in self._compressing:
            self._write(batch.result())
        draft, file = self._draft, self._file
        file.seek(0)
        file.write(_header(len(self._places)))
        file.seek(0)
        digest = hashlib.sha1(usedforsecurity=False)
        while chunk := file.read(MIB):
            digest.update(chunk)
        file.write(digest.digest())
        file.flush()
        self._is_finished = True
        name, index = draft.with_name(f"pack-{digest.hexdigest()}"), draft.with_suffix(".i")
        index.write_bytes(_index(self._places, digest.digest()))
        return [(draft, name.with_suffix(".pack")), (index, name.with_suffix(".idx"))]


def _header(count: int) -> bytes:
    return b"PACK" + struct.pack(">LL", 2, count)


def _compress(batch: list[tuple[bytes, Kind, bytes]]) -> _Entries:
    return [
        (key, _entry_header(kind, len(content)) + zlib.compress(content, _LEVEL))
        for key, kind, content in batch
    ]


def _entry_header(kind: Kind, size: int) -> bytes:
    header = bytearray([_NUMBERS[kind] << 4 | size & 0xF])
    size >>= 4
    while size:
        header[-1] |= 0x80
        header.append(size & 0x7F)
        size >>= 7
    return bytes(header)


def _index(places: dict[bytes, tuple[int, int]], pack_digest: bytes) -> bytes:
    keys = sorted(places)
    by_first_byte = Counter(key[0] for key in keys)
    offsets, large = [], list[int]()
    for key in keys:
        offset = places[key][1]
        offsets.append(offset if offset < _LARGE_OFFSET else _LARGE_OFFSET | len(large))
        large += [offset] * (offset >= _LARGE_OFFSET)
    data = b"".join(
        [
            b"\xfftOc",
            struct.pack(">257L", 2, *accumulate(by_first_byte[byte] for byte in range(256))),
            *keys,
            struct.pack(f">{len(keys) * 2}L", *(places[key][0] for key in keys), *offsets),
            struct.pack(f">{len(large)}Q", *large),
            pack_digest,
        ]
    )
    return data + hashlib.sha1(data, usedforsecurity=False).digest()
