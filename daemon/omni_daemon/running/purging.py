"""The last step of erasing: the copies left in memory, in engines' files and in the store's log."""

import trio

from omni_daemon.running.core import Core
from omni_daemon.running.sweeping import sweep
from omni_protocol.errors import OmniError

# Long enough for a search that has no index yet, or an export, to end.
_PATIENCE_SECONDS = 30


async def purge(core: Core, done: str) -> None:
    """`done` tells the user what stands if this fails."""
    core.hub.forget()
    await sweep(core)
    with trio.move_on_after(_PATIENCE_SECONDS):
        while not await core.database.empty_log():
            await trio.sleep(0.05)
        return
    log = f"{core.database.path}-wal"
    message = f"{done}, but {log} still holds a copy, because a program is reading the store."
    raise OmniError("store", message, "End that program, then use `omni daemon stop`.")
