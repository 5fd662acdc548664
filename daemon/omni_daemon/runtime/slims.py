"""When a session is slimmed by itself, and what its engine needs once it has been."""

import sys
from collections.abc import Sequence

from omni_daemon.engines.common import unmask
from omni_daemon.engines.tool_work import work_of
from omni_daemon.history import slim_timing
from omni_daemon.history.calibration import calibrated
from omni_daemon.history.context import ChainEntry, derive
from omni_daemon.history.slimming import slim_of
from omni_daemon.history.tokens import total_tokens
from omni_daemon.store import slims
from omni_daemon.store.chain import Head
from omni_daemon.store.database import Db
from omni_protocol.messages import Cut, Note
from omni_protocol.settings import McpServer


def own_servers(db: Db, head: Head) -> tuple[McpServer, ...]:
    """A history that was never slimmed has none, so that its requests stay as they were."""
    return (unmask.server(),) if slims.has_any(db, head) else ()


def due_slim(
    links: Sequence[ChainEntry], kind: str, model: str | None, now: float, window: int = sys.maxsize
) -> Note | None:
    """Returns the slim that pays before the next prompt to an engine of this kind, if one does."""
    # The window may be a guess, so it serves only to leave out what an earlier cut has.
    is_cut = any(isinstance(item.entry, Cut) for item in links)
    messages = derive(links, kind, window if is_cut else sys.maxsize).messages
    note = slim_of(messages, work_of, calibrated(links, kind, model))
    if not (note and note.slim):
        return None
    uncached = slim_timing.uncached_tokens(links, kind, now - slim_timing.cache_seconds(messages))
    is_first = not any(isinstance(item.entry, Note) and item.entry.slim for item in links)
    before, after = total_tokens(messages), note.slim.tokens
    return note if slim_timing.pays(before, after, uncached=uncached, is_first=is_first) else None
