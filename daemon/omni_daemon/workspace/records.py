"""Writing omni's own files, such as the journals, caches and facts that it keeps as MessagePack."""

import os
from pathlib import Path
from typing import TypeVar

import msgspec

from omni_daemon.system.atomic_write import write_atomically

T = TypeVar("T")


Drafts = list[tuple[Path, Path]]
"""Files that have been written, each with the name that it is to get."""


def publish(drafts: Drafts) -> None:
    """Even after a power cut each file is whole or missing. Like git, it syncs no folder."""
    for draft, file in drafts:
        with draft.open("rb") as stream:
            os.fsync(stream)
        draft.replace(file)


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
