"""The last step of erasing: the copies left in memory, in engines' files and in the store's log."""

import trio

from omni_daemon.features.redact.engine_files import sweep
from omni_daemon.runtime.daemon import Daemon
from omni_protocol.errors import OmniError

# Long enough for a search that has no index yet, or an export, to end.
_PATIENCE_SECONDS = 30


async def drop_stale_copies(daemon: Daemon, done: str) -> None:
    """`done` tells the user what stands if this fails."""
    daemon.hub.forget()
    await sweep(daemon)
    with trio.move_on_after(_PATIENCE_SECONDS):
        while not await daemon.database.empty_log():
            await trio.sleep(0.05)
        return
    log = f"{daemon.database.path}-wal"
    message = f"{done}, but {log} still holds a copy, because a program is reading the store."
    raise OmniError("store", message, "End that program, then use `omni daemon stop`.")
