"""`omni search`: finding text in the messages of all sessions."""

import os

from msgspec.structs import replace

from omni_daemon.engines import registry
from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session_to_read
from omni_daemon.features.registry import operation
from omni_daemon.features.search.finder import Finder
from omni_daemon.runtime.daemon import Daemon
from omni_protocol.errors import OmniError
from omni_protocol.requests.search import QUERY_CHARACTERS, Hits, Search


@operation
async def search(daemon: Daemon, caller: Caller, request: Search) -> Hits:
    if not request.query.strip():
        raise OmniError("usage", "There is nothing to search for.", "Give some text.")
    if len(request.query) > QUERY_CHARACTERS:
        message = f"The query is over {QUERY_CHARACTERS:,} characters."
        raise OmniError("too_large", message, "Search for a part of it.")
    only = find_session_to_read(daemon, caller, request.session) if request.session else None
    wanted = replace(
        request,
        session=only.session.id if only else None,
        cwd=request.cwd and os.path.realpath(os.path.join(caller.cwd or "/", request.cwd)),
    )
    hits = await daemon.database.read(lambda db: Finder(db, wanted).hits(request.limit + 1))
    daemon.indexer.fill_gaps_soon()
    if not hits and request.engine:
        registry.lookup(daemon.config.last_good(), request.engine)  # Refuses a misspelt name.
    return Hits(hits[: request.limit], len(hits) > request.limit)
