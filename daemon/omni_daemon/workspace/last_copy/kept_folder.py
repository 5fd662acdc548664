"""Where the last copy of a file goes when it has to leave its place.

Each occasion gets a plain folder under `kept/` in the data folder. omni never deletes one.
"""

import hashlib
import itertools
import os
import re
import shutil
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path

from omni_daemon.workspace.archive import SnapshotArchive, Version

_NAME = re.compile(r".*-[0-9a-f]{6}-[0-9]{1,7}", re.DOTALL)


def has_last_copies(folder: Path) -> bool:
    """The other folders in `kept/` have text from an editor, which a client put there."""
    return _NAME.fullmatch(folder.name) is not None


def new_folder(kept: Path, root: str, paths: Iterable[bytes]) -> Path:
    """Picks an unused name. It does not depend on the time, so that a preview can show it."""
    digest = hashlib.sha256(b"\0".join(sorted(paths))).hexdigest()[:6]
    name = f"{os.path.basename(root)[:40]}-{digest}"
    folders = (kept / f"{name}-{number}" for number in itertools.count(1))
    return next(folder for folder in folders if not folder.exists())


def write(archive: SnapshotArchive, versions: Mapping[bytes, Version], folder: Path) -> None:
    """The files are on the disk when this returns, since the originals go next."""
    with archive.blobs() as read:
        for path, version in versions.items():
            file = _place(folder, path)
            if stat.S_ISLNK(version.mode):
                os.symlink(b"".join(read(version.blob)), file)
                continue
            with open(file, "xb") as stream:
                stream.writelines(read(version.blob))
                stream.flush()
                os.fchmod(stream.fileno(), stat.S_IMODE(version.mode))
                os.fsync(stream.fileno())


def move(root: str, paths: Iterable[bytes], folder: Path) -> None:
    for path in paths:
        shutil.move(os.path.join(root, os.fsdecode(path)), os.fsdecode(_place(folder, path)))


def _place(folder: Path, path: bytes) -> bytes:
    file = os.path.join(bytes(folder), path)
    os.makedirs(os.path.dirname(file), exist_ok=True)
    return file
