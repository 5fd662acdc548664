"""Reads an export from the daemon, and writes it to a file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from omni_client.sdk.connection import Connection
from omni_protocol import paths
from omni_protocol.errors import OmniError
from omni_protocol.requests.export import Exported, Format, ReadExport

_BY_SUFFIX: dict[str, Format] = {
    ".md": "markdown",
    ".markdown": "markdown",
    ".html": "html",
    ".htm": "html",
}


def format_of(name: str) -> Format | None:
    return _BY_SUFFIX.get(os.path.splitext(name)[1].lower())


def pieces_of(daemon: Connection, made: Exported) -> Iterator[bytes]:
    return iter(lambda: daemon.call(ReadExport(handle=made.handle)), b"")


def save(pieces: Iterable[bytes], name: str) -> None:
    try:
        _save(pieces, name)
    except OSError as error:
        hint = "Check the folder, its permissions and the free space."
        raise OmniError("store", f"Cannot write {name}: {error.strerror}.", hint) from None


def _save(pieces: Iterable[bytes], name: str) -> None:
    """A file is replaced whole or not at all. A pipe or a device is written to."""
    import tempfile

    if os.path.exists(name) and not os.path.isfile(name):
        with open(name, "wb") as file:
            file.writelines(pieces)
        return
    path = os.path.realpath(name)
    if path == os.path.realpath(paths.store_file()):
        raise OmniError("usage", f"{name} is omni's store.", "Choose another file.")
    descriptor, draft = tempfile.mkstemp(dir=os.path.dirname(path), prefix=".omni-")
    try:
        with open(descriptor, "wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
