"""Keeping the daemon's files private to their owner."""

import os
import stat
from contextvars import ContextVar

from omni_protocol.errors import OmniError

_OTHERS = stat.S_IRWXG | stat.S_IRWXO

USER_UMASK: ContextVar[int] = ContextVar("user_umask", default=-1)
"""The umask for child processes, whose files are the user's. To `Popen`, -1 means unchanged."""


def make_own_files_private() -> None:
    """Sets this process's umask. Call it before `trio.run`, so that all tasks see `USER_UMASK`."""
    USER_UMASK.set(os.umask(0o077))


def claim_folder(path: str) -> None:
    """Makes a private folder. Anyone who could write in it could replace the socket or store."""
    os.makedirs(path, mode=0o700, exist_ok=True)
    found = os.stat(path)
    if found.st_uid != os.geteuid() or found.st_mode & stat.S_ISVTX:
        how = "is shared with other users" if found.st_uid == os.geteuid() else "is not yours"
        hint = "Set OMNI_HOME to a folder of your own that holds nothing else."
        raise OmniError("forbidden", f"{path} {how}, so omni keeps nothing there.", hint)
    shut_out_others(path)


def shut_out_others(path: str) -> None:
    if (mode := stat.S_IMODE(os.stat(path).st_mode)) & _OTHERS:
        os.chmod(path, mode & ~_OTHERS)
