"""Finding the file paths that stored messages name."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from omni_daemon.store.database import Db

_PATH = rb"[\w./-]{1,4096}"


def paths_from(db: Db, folder_names: Iterable[str]) -> set[str]:
    """Returns the paths that pass through a folder of one of these names, each from that name on.

    The part before is left out, because links give it several spellings. This reads every message.
    """
    patterns = [re.compile(re.escape(f"/{name}/".encode()) + _PATH) for name in folder_names]
    rows: Iterable[Any] = db.execute("SELECT body FROM entries")
    return {
        path.decode().strip("./")
        for (body,) in rows
        for pattern in patterns
        for path in _overlapping(pattern, body)
    }


def _overlapping(pattern: re.Pattern[bytes], body: bytes) -> Iterator[bytes]:
    """A path may pass through two folders of one name."""
    start = 0
    while found := pattern.search(body, start):
        yield found[0]
        start = found.start() + 1
