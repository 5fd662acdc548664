"""Whether an engine that was started ahead is still what a start would give now."""

import os
from contextlib import suppress

from omni_daemon.runtime.spec import EngineSpec
from omni_protocol.errors import OmniError

Stamp = dict[str, tuple[int, ...]]


def stamp_of(spec: EngineSpec) -> Stamp | None:
    """Returns the status of the program and its settings files, or None if those are not known.

    No file is opened, since some hold credentials.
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
            stamp[path] = found.st_ino, found.st_ctime_ns, found.st_size
    return stamp


def changed_names(old: Stamp | None, new: Stamp | None) -> set[str]:
    """Returns the names of the files that differ, without their folders."""
    return {os.path.basename(path) for path, _ in (old or {}).items() ^ (new or {}).items()}
