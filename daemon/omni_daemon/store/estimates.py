"""A part of the step to format 3: estimating the size of every stored entry again."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import apsw

from omni_daemon.history.outline import row_of
from omni_daemon.store.codec import Codec
from omni_protocol.messages import Entry

_ENTRY = Codec[Entry](Entry)


def estimate_again(db: apsw.Connection) -> None:
    """Earlier formats counted four bytes a token, which is about a third too few."""
    rows: Iterable[Any] = db.execute("SELECT id, tokens, body FROM entries WHERE tokens > 0")
    changed = []
    for key, old, body in rows:
        # A damaged entry must not keep the store from opening.
        with suppress(apsw.CorruptError):
            if (new := row_of(_ENTRY.decode(body), key).tokens) != old:
                changed.append((new, key))
    db.executemany("UPDATE entries SET tokens = ? WHERE id = ?", changed)
