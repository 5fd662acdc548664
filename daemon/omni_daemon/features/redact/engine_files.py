"""The files that engines have saved outside omni's folder, such as long tool outputs."""

from contextlib import suppress
from pathlib import Path

import trio

from omni_daemon.engines.leftovers import all_listings
from omni_daemon.features.redact import files, paths_in_messages
from omni_daemon.features.redact.secret import Secret
from omni_daemon.runtime.daemon import Daemon
from omni_protocol import limits

_LARGEST_REWRITTEN = 128 * limits.MIB


async def delete_unreferenced(daemon: Daemon) -> None:
    """Deletes the files that no message names any more, such as those of a removed session."""
    await daemon.wait_for_closing_engines()
    listings = all_listings(daemon.scratch_root)
    in_use = {scratch.leftovers.file for scratch in daemon.scratch_folders}
    if not (ended := [listing for listing in listings if listing.file not in in_use]):
        return
    folders = {place.folder.name for listing in ended for place in listing.places()}
    named = await daemon.database.read(lambda db: paths_in_messages.paths_from(db, folders))
    for listing in ended:
        await trio.to_thread.run_sync(listing.remove_all_but, named)


def engine_files_holding(scratch_root: Path, secret: Secret, *, erase: bool) -> int:
    """Counts the files that hold the secret. Redacting keeps the rest, unless a file is huge."""
    roots = [path for listing in all_listings(scratch_root) for path in listing.paths()]
    holders = [path for path in files.files_under(*roots) if files.holds_whole(path, secret)]
    for path in holders if erase else ():
        with suppress(FileNotFoundError):
            if path.stat().st_size > _LARGEST_REWRITTEN:
                path.write_bytes(b"")
            else:
                text = path.read_bytes().decode(errors="surrogateescape")
                path.write_bytes(secret.redacted(text).encode(errors="surrogateescape"))
    return len(holders)
