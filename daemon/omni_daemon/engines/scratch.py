"""The files of a running engine. They are a cache, and go when the engine does."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

_ELSEWHERE = "elsewhere"


class Scratch:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        """Private to this engine."""

    def own(self, path: Path) -> None:
        """Claims a file or folder made elsewhere. It is removed after a crash too."""
        with open(self.folder / _ELSEWHERE, "ab") as listing:
            listing.write(os.fsencode(path) + b"\0")

    def owned(self) -> list[Path]:
        try:
            listing = (self.folder / _ELSEWHERE).read_bytes()
        except FileNotFoundError:
            return []
        return [Path(os.fsdecode(name)) for name in listing.split(b"\0")[:-1]]

    def remove(self) -> None:
        remove_all((*self.owned(), self.folder))


def remove_all(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


@contextmanager
def new_scratch(root: Path) -> Iterator[Scratch]:
    root.mkdir(mode=0o700, exist_ok=True)
    scratch = Scratch(Path(tempfile.mkdtemp(dir=root)))
    try:
        yield scratch
    finally:
        scratch.remove()


def all_scratches(root: Path) -> list[Scratch]:
    return [Scratch(folder) for folder in root.glob("*")]
