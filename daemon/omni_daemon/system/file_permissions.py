"""Keeping the daemon's folders to their owner."""

import os
import stat

from omni_protocol.errors import OmniError

_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def claim_folder(path: str) -> None:
    """Whoever could write here could replace the socket or the store, whatever their own modes."""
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
