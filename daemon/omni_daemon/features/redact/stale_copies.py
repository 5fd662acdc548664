"""The last step of `redact` and `rm`: dropping copies in memory, engines' files and the WAL."""

import trio

from omni_daemon.features.redact.engine_files import delete_unreferenced
from omni_daemon.runtime.daemon import Daemon
from omni_protocol.errors import OmniError

# This is long enough for an export, or a search without an index, to stop reading the store.
_TIMEOUT_SECONDS = 30


async def drop_stale_copies(daemon: Daemon, done: str) -> None:
    """If this fails, the error begins with `done`, which says what has succeeded."""
    daemon.hub.forget()
    await delete_unreferenced(daemon)
    with trio.move_on_after(_TIMEOUT_SECONDS):
        while not await daemon.database.empty_log():
            await trio.sleep(0.05)
        return
    log = f"{daemon.database.path}-wal"
    message = f"{done}, but {log} still holds a copy, because a program is reading the store."
    raise OmniError("store", message, "End that program, then use `omni daemon stop`.")
