"""Files that an engine left outside omni's folder, and that a history may point at.

They outlive the engine, since the model may yet read them. Each engine has a list of its own.
"""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from omni_daemon.system.atomic_write import write_atomically


class Place(Struct, frozen=True):
    """The files and folders that match a pattern."""

    folder: Path
    pattern: str

    def matches(self) -> list[Path]:
        return list(self.folder.glob(self.pattern))


class Listing:
    """A list of places, stored in a file so that it survives a crash."""

    def __init__(self, file: Path) -> None:
        self.file = file

    def add(self, place: Place) -> None:
        self.file.parent.mkdir(mode=0o700, exist_ok=True)
        with open(self.file, "ab") as file:
            file.write(_encoded(place))

    def places(self) -> list[Place]:
        try:
            words = os.fsdecode(self.file.read_bytes()).split("\0")[:-1]
        except FileNotFoundError:
            return []
        return [Place(Path(a), b) for a, b in zip(words[::2], words[1::2], strict=False)]

    def paths(self) -> list[Path]:
        return [path for place in self.places() for path in place.matches()]

    def prune(self) -> None:
        """Forgets the places that hold nothing, since another program may take their names."""
        for path in self.paths():
            _remove_empty_folders(path)
        places = self.places()
        if not (used := [place for place in places if place.matches()]):
            self.file.unlink(missing_ok=True)
        elif used != places:
            draft = self.file.with_suffix(".new")
            write_atomically(self.file, b"".join(map(_encoded, used)), draft=draft)

    def remove_all_but(self, named: Collection[str]) -> None:
        """Each name is a path that begins with the name of a place's folder."""
        for place in self.places():
            for top in place.matches():
                _remove_unnamed(top, place.folder.parent, named)
        self.prune()


def listing_of(scratch: Path) -> Listing:
    return Listing(_folder(scratch.parent) / scratch.name)


def all_listings(scratch_root: Path) -> list[Listing]:
    return [Listing(file) for file in _folder(scratch_root).glob("*")]


def _folder(scratch_root: Path) -> Path:
    return scratch_root.with_name("engine-leftovers")


def _encoded(place: Place) -> bytes:
    return os.fsencode(f"{place.folder}\0{place.pattern}\0")


def _remove_unnamed(path: Path, start: Path, named: Collection[str]) -> None:
    """A folder that is named stays whole. No link is followed."""
    if str(path.relative_to(start)) in named:
        return
    with suppress(OSError):
        if path.is_symlink() or not path.is_dir():
            path.unlink()
        else:
            for inner in path.iterdir():
                _remove_unnamed(inner, start, named)


def _remove_empty_folders(top: Path) -> None:
    for folder, _, _ in os.walk(top, topdown=False):
        with suppress(OSError):
            os.rmdir(folder)
