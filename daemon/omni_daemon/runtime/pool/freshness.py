"""Whether an engine that was started ahead is still what a start would give now."""

import os
from contextlib import suppress
from functools import lru_cache
from hashlib import file_digest
from stat import S_ISREG

from omni_daemon.runtime.spec import EngineSpec
from omni_protocol.errors import OmniError

Stamp = dict[str, tuple[int, ...] | bytes]


def stamp_of(spec: EngineSpec) -> Stamp | None:
    """Returns the status of the program and its settings files, or None if those are not known.

    Only the `account_file` is opened, since others hold credentials. Every run of the engine
    writes that one, mostly as it was, so its contents count.
    """
    adapter, launch = spec.adapter, spec.launch
    if (files := adapter.settings_files(launch)) is None:
        return None
    try:
        program = adapter.command(launch.config, launch.env)[:1]
        stamp: Stamp = {launch.cwd: (os.stat(launch.cwd).st_ino,)}
    except (OmniError, OSError):
        return None
    for path in (*program, *files):
        with suppress(OSError):
            found = os.stat(path)
            stamp[path] = status = found.st_ino, found.st_ctime_ns, found.st_size
            if os.path.basename(path) == adapter.account_file and S_ISREG(found.st_mode):
                stamp[path] = _digest(path, status)
    return stamp


@lru_cache(maxsize=4)
def _digest(path: str, status: tuple[int, ...]) -> bytes:
    """The file grows to megabytes, so each version of it is read once."""
    with open(path, "rb") as file:
        return file_digest(file, "sha256").digest()


def changed_names(old: Stamp | None, new: Stamp | None) -> set[str]:
    """Returns the names of the files that differ, without their folders."""
    return {os.path.basename(path) for path, _ in (old or {}).items() ^ (new or {}).items()}
