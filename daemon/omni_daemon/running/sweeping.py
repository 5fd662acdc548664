"""Erasing what engines have left outside omni's folder."""

from contextlib import suppress
from pathlib import Path

import trio

from omni_daemon.engines.leftovers import all_listings
from omni_daemon.history.secret import Secret
from omni_daemon.running.core import Core
from omni_daemon.store import copies, mentions
from omni_protocol import limits

_LARGEST_REWRITTEN = 128 * limits.MIB


async def sweep(core: Core) -> None:
    """Removes the files that no message names any more, such as those of a removed session."""
    for hosted in [hosted for hosted in core.pool.engines if hosted.is_closing]:
        await hosted.gone.wait()
    listings = all_listings(core.pool.scratch_root)
    in_use = {hosted.scratch.leftovers.file for hosted in core.pool.engines if hosted.scratch}
    if not (ended := [listing for listing in listings if listing.file not in in_use]):
        return
    folders = {place.folder.name for listing in ended for place in listing.places()}
    named = await core.database.read(lambda db: mentions.paths_from(db, folders))
    for listing in ended:
        await trio.to_thread.run_sync(listing.remove_all_but, named)


def leftovers_holding(scratch_root: Path, secret: Secret, *, erase: bool) -> int:
    """The rest of each file stays, since a session may need it."""
    roots = [path for listing in all_listings(scratch_root) for path in listing.paths()]
    holders = [path for path in copies.files_under(*roots) if copies.holds_whole(path, secret)]
    for path in holders if erase else ():
        with suppress(FileNotFoundError):
            if path.stat().st_size > _LARGEST_REWRITTEN:
                path.write_bytes(b"")
            else:
                text = path.read_bytes().decode(errors="surrogateescape")
                path.write_bytes(secret.erased(text).encode(errors="surrogateescape"))
    return len(holders)
