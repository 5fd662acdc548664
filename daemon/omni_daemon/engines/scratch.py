"""The files of a running engine. They are a cache, and go when the engine does."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from omni_daemon.engines.leftovers import Listing, Place, listing_of

_ELSEWHERE = "elsewhere"


class Scratch:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        """Private to this engine."""
        self.home = folder.parent.parent
        """omni's own folder, which holds that of all scratch folders."""
        self.leftovers = listing_of(folder)
        self._patterns = Listing(folder / "patterns")

    def own(self, path: Path) -> None:
        """Claims a file or folder made elsewhere. It is removed after a crash too."""
        with open(self.folder / _ELSEWHERE, "ab") as listing:
            listing.write(os.fsencode(path) + b"\0")

    def own_matches(self, folder: Path, pattern: str) -> None:
        """Claims files as `own` does, for names that are only partly known."""
        self._patterns.add(Place(folder, pattern))

    def leave(self, folder: Path, pattern: str) -> None:
        """Claims what a history may point at. It stays until `rm` or `redact` erases it."""
        self.leftovers.add(Place(folder, pattern))

    def owned(self) -> list[Path]:
        try:
            names = (self.folder / _ELSEWHERE).read_bytes().split(b"\0")[:-1]
        except FileNotFoundError:
            names = []
        return [*(Path(os.fsdecode(name)) for name in names), *self._patterns.paths()]

    def remove(self) -> None:
        remove_all((*self.owned(), self.folder))
        self.leftovers.prune()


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
