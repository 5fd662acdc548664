"""The paths that stored messages name."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from omni_daemon.store.database import Db


def paths_below(db: Db, folders: Iterable[str]) -> set[str]:
    """Those of any revision of any session. This reads every message."""
    by_spelling = {msgspec.json.encode(folder)[1:-1]: folder for folder in folders}
    found = set()
    rows: Iterable[Any] = db.execute("SELECT body FROM entries")
    for (body,) in rows:
        for spelling, folder in by_spelling.items():
            if spelling in body:
                for rest in re.findall(re.escape(spelling) + rb"(/[\w./\x80-\xff-]+)", body):
                    found.add(folder + rest.decode(errors="replace").rstrip("./"))
    return found
