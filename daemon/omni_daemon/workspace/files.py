"""Paths inside a checkout, and omni's own small records on disk.

A path is relative to the checkout's root and is kept as bytes, since a name need not be text.
"""

from collections.abc import Container, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from omni_daemon.system.atomic_write import write_atomically

T = TypeVar("T")


def shown(path: bytes) -> str:
    return path.decode(errors="backslashreplace")


def parents(path: bytes) -> Iterator[bytes]:
    """The folders above `path`, nearest first, without the root."""
    while path := path.rpartition(b"/")[0]:
        yield path


def is_within(path: bytes, places: Container[bytes]) -> bool:
    return path in places or any(parent in places for parent in parents(path))


def save(file: Path, record: object, *, durable: bool = True) -> None:
    """Replaces the file at once: a reader finds the old record or the new one."""
    file.parent.mkdir(parents=True, exist_ok=True)
    data = msgspec.msgpack.encode(record)
    write_atomically(file, data, durable=durable, draft=file.with_suffix(".new"))


def load(file: Path, kind: type[T]) -> T | None:
    try:
        return msgspec.msgpack.decode(file.read_bytes(), type=kind)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
