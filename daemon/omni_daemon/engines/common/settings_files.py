"""Finding an engine's settings."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from omni_protocol import limits


def inside(folder: Path | str, *patterns: str) -> Iterator[str]:
    """A pattern with no wildcard is given as it is, whether or not such a file exists."""
    for pattern in patterns:
        for name in glob.iglob(pattern, root_dir=folder) if "*" in pattern else [pattern]:
            yield os.path.join(folder, name)


def read_regular(path: Path) -> bytes | None:
    """Returns None for anything but a regular file of a sane size, such as a pipe or a device."""
    if not os.path.isfile(path):
        return None
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            size = os.fstat(file.fileno()).st_size
            return file.read(size) if size <= limits.MIB else None
    except OSError:
        return None


def contents(paths: Iterable[Path | str]) -> Iterator[tuple[Path | str, bytes]]:
    """Reads regular files only, since a name in a repository may link to an endless device."""
    for path in filter(os.path.isfile, paths):
        with suppress(OSError):
            yield path, Path(path).read_bytes()


def first_with(pattern: bytes, paths: Iterable[Path | str]) -> Path | str | None:
    """Searches the files by a regular expression, since they may have comments."""
    return next((path for path, data in contents(paths) if re.search(pattern, data)), None)


def at_or_above(cwd: str, *patterns: str) -> Iterator[str]:
    start = Path(cwd).resolve()
    for folder in (start, *start.parents):
        yield from inside(folder, *patterns)
