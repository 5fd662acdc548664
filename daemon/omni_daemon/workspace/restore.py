"""Writing a plan into a checkout, all or nothing.

A journal is saved first and each file is replaced by a rename, so at any moment every file is
whole and in one of two known states. While the journal exists, the edits can be taken back.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from omni_daemon.workspace.archive import SnapshotArchive, Version
from omni_daemon.workspace.merge import Edit
from omni_daemon.workspace.paths import parents, shown
from omni_daemon.workspace.records import load, save
from omni_daemon.workspace.versions import live_version
from omni_protocol.errors import OmniError

_DRAFT = b".omni-restoring"


class Journal(Struct, kw_only=True):
    label: str
    """The caller's name for the change that these edits are part of."""
    root: bytes
    edits: list[Edit]
    folders: dict[bytes, int]
    folders_before: dict[bytes, int]
    stay: bytes
    """A folder that is not removed even if it ends up empty, because someone works in it."""


def pending(archive: SnapshotArchive) -> Journal | None:
    return load(_journal_file(archive), Journal)


def begin(archive: SnapshotArchive, journal: Journal) -> None:
    save(_journal_file(archive), journal)
    _write(archive, journal, journal.edits, journal.folders, strict=True)


def commit(archive: SnapshotArchive) -> None:
    _journal_file(archive).unlink(missing_ok=True)


def roll_back(archive: SnapshotArchive) -> None:
    """Takes the journal's edits back, except in files that someone has changed since."""
    journal = pending(archive)
    if journal and os.path.isdir(journal.root):
        for folder in {os.path.dirname(edit.path) for edit in journal.edits}:
            with suppress(OSError):
                os.unlink(os.path.join(journal.root, folder, _DRAFT))
        inverse = [Edit(edit.path, edit.after, edit.before) for edit in journal.edits]
        _write(archive, journal, inverse, journal.folders_before, strict=False)
    commit(archive)


def _journal_file(archive: SnapshotArchive) -> Path:
    return archive.folder / "journal"


def _write(
    archive: SnapshotArchive,
    journal: Journal,
    edits: list[Edit],
    folders: dict[bytes, int],
    *,
    strict: bool,
) -> None:
    root = journal.root
    with archive.blobs() as read:
        # Deletions go first, since a file may be giving way to a folder of the same name.
        for edit in sorted(edits, key=lambda edit: edit.after is not None):
            if live_version(root, edit.path) != edit.before or _is_blocked(root, edit):
                if strict:
                    message = f"{shown(edit.path)} changed while the files were being written."
                    raise OmniError("conflict", message, "No file was changed. Try again.")
            elif edit.after:
                _make_folders(root, edit.path, folders)
                _put(os.path.join(root, edit.path), edit.after, read(edit.after.blob))
            else:
                os.unlink(os.path.join(root, edit.path))
    for folder in sorted({f for e in edits if not e.after for f in parents(e.path)}, reverse=True):
        if folder != journal.stay and not _is_behind_file(root, folder):
            with suppress(OSError):  # The folder is not empty.
                os.rmdir(os.path.join(root, folder))


def _is_blocked(root: bytes, edit: Edit) -> bool:
    if edit.before:
        return False
    below = os.walk(os.path.join(root, edit.path))
    return _is_behind_file(root, edit.path) or any(files for _, _, files in below)


def _is_behind_file(root: bytes, path: bytes) -> bool:
    above = [os.path.join(root, parent) for parent in parents(path)]
    return any(os.path.islink(place) or os.path.isfile(place) for place in above)


def _make_folders(root: bytes, path: bytes, permissions: dict[bytes, int]) -> None:
    for folder in reversed([*parents(path)]):
        place = os.path.join(root, folder)
        if not os.path.isdir(place):
            os.mkdir(place)
            if folder in permissions:
                os.chmod(place, permissions[folder])


def _put(file: bytes, version: Version, chunks: Iterator[bytes]) -> None:
    draft = os.path.join(os.path.dirname(file), _DRAFT)
    if stat.S_ISLNK(version.mode):
        os.symlink(b"".join(chunks), draft)
    else:
        with open(draft, "xb") as stream:
            stream.writelines(chunks)
            stream.flush()
            os.fchmod(stream.fileno(), stat.S_IMODE(version.mode))
    if not os.path.islink(file):
        for emptied, _, _ in os.walk(file, topdown=False):
            os.rmdir(emptied)
    os.rename(draft, file)
