"""`omni backup`: copying the store to a new file."""

import os

from omni_daemon.features.caller import Caller
from omni_daemon.features.registry import operation
from omni_daemon.runtime.daemon import Daemon
from omni_protocol.errors import OmniError
from omni_protocol.requests.backup import BackUp


@operation
async def backup(daemon: Daemon, caller: Caller, request: BackUp) -> str:
    path = os.path.normpath(os.path.join(caller.cwd or "", request.file))
    if not os.path.isabs(path):
        raise OmniError("usage", f"{request.file} is relative to no directory.", "Give its path.")
    if not os.path.isdir(folder := os.path.dirname(path)):
        raise OmniError("not_found", f"There is no folder {folder}.", "Make it first.")
    async with daemon.backup_lock:
        if os.path.lexists(path):
            raise OmniError("conflict", f"{path} exists already.", "Give the name of a new file.")
        await daemon.database.back_up(path)
    return path
