"""Replacing a user's file atomically, with a backup, and only if it has not changed meanwhile."""

import fcntl
import os
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import blake2b
from pathlib import Path

from omni_daemon.system.atomic_write import replacing, write_atomically
from omni_protocol.errors import OmniError

BACKUPS_PER_FILE = 20
BACKUPS_IN_ALL = 200


def version_of(data: bytes | None) -> str:
    return "absent" if data is None else blake2b(data, digest_size=16).hexdigest()


def replace_file(path: Path, version: str, data: bytes, backup_folder: Path) -> Path | None:
    """Returns the backup's path if there was a file. `path` must have its links resolved."""
    folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # Two of our own writers must not both pass the check.
        old = _require_unchanged(path, version)
        backup = None if old is None else _back_up(path, old, backup_folder)
        with replacing(path, data, durable=True) as draft:
            if old is not None:
                _copy_access(path, draft)
            _require_unchanged(path, version)  # It may have changed while the draft was written.
    finally:
        os.close(folder)
    return backup


def _require_unchanged(path: Path, version: str) -> bytes | None:
    data = path.read_bytes() if path.exists() else None
    if version_of(data) != version:
        raise OmniError(
            "conflict",
            f"{path} changed after omni read it, so it was not overwritten.",
            "Run the command again to work on what it holds now.",
        )
    return data


def _copy_access(path: Path, draft: Path) -> None:
    status = path.stat()
    for owner in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(PermissionError):
            os.chown(draft, *owner)
    shutil.copystat(path, draft)  # This copies access control lists too.
    os.utime(draft)


def _back_up(path: Path, data: bytes, folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    tag = version_of(bytes(path))[:8]
    name = f"{datetime.now(UTC):%Y%m%d-%H%M%S.%f}Z-{tag}-{path.name[-48:]}"
    backup = folder / name
    write_atomically(backup, data, durable=True)
    for pattern, most in ((f"*Z-{tag}-*", BACKUPS_PER_FILE), ("[0-9]*Z-*-*", BACKUPS_IN_ALL)):
        others = sorted(set(folder.glob(pattern)) - {backup}, reverse=True)
        for stale in others[most - 1 :]:
            stale.unlink(missing_ok=True)
    return backup
