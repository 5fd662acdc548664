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
    links: Sequence[ChainEntry],
    kind: str,
    model: str | None,
    now: float,
    window: int = sys.maxsize,
    *,
    in_turn: bool = False,
) -> Note | None:
    """Returns the slim that pays before the next request of an engine of this kind, if one does."""
    # The window may be a guess, so it serves only to leave out what an earlier cut has.
    is_cut = any(isinstance(item.entry, Cut) for item in links)
    messages = derive(links, kind, window if is_cut else sys.maxsize).messages
    scale = calibrated(links, kind, model)
    note = slim_of(messages, work_of, scale)
    if not (note and note.slim):
        return None
    cache = slim_timing.cache_of(links, messages, kind, scale, now)
    before, after = total_tokens(messages), note.slim.tokens
    return note if slim_timing.pays(before, after, cache, in_turn=in_turn) else None
