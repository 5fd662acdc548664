"""The small MessagePack files in which omni keeps journals, caches and facts about worktrees."""

from pathlib import Path
from typing import TypeVar

import msgspec

from omni_daemon.system.atomic_write import write_atomically

T = TypeVar("T")


def save(file: Path, record: object, *, durable: bool = True) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    data = msgspec.msgpack.encode(record)
    write_atomically(file, data, durable=durable, draft=file.with_suffix(".new"))


def load(file: Path, kind: type[T]) -> T | None:
    """Returns None if the file is missing or damaged."""
    try:
        return msgspec.msgpack.decode(file.read_bytes(), type=kind)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
