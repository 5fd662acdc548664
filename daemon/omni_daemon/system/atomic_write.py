"""Replacing a file so that a reader finds the old content or the new, never a part of either."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def write_atomically(
    path: Path, data: bytes, *, durable: bool = False, draft: Path | None = None
) -> None:
    """Replaces `path` with a file that only its owner can read. See `replacing` for the options."""
    with replacing(path, data, durable=durable, draft=draft):
        pass


@contextmanager
def replacing(
    path: Path, data: bytes = b"", *, durable: bool = False, draft: Path | None = None
) -> Iterator[Path]:
    """Writes `data` to a private draft, yields the draft, and then renames it to `path`.

    The body may fill the draft, change its owner and mode, or raise to leave `path` as it was.
    With `durable`, `data` and the rename are on the disk by the end, so they survive a power cut.

    A crash leaves the draft behind. A caller that must find it again names it with `draft`, and
    must then not write `path` from two threads at once.
    """
    if draft:
        draft.unlink(missing_ok=True)
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    else:
        descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".omni-")
        draft = Path(name)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file)
        yield draft
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    if durable:
        _sync_folder(path.parent)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
