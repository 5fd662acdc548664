"""The requests that opencode reports, and those that it stores for a session and its sub-agents."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from omni_daemon.engines.opencode import database, session_file
from omni_daemon.engines.opencode.records import Info, Part
from omni_daemon.history.charges import Charge, key_of


def charge_of(step: Part, reply: Info | None, time: float) -> Charge:
    """`step` is of the type step-finish."""
    tokens = step.tokens
    return Charge(
        # A fork's copy has other ids, and the same time.
        key=key_of(time, tokens.of_request, tokens.of_reply),
        time=time,
        model=f"{reply.provider_id}/{reply.model_id}" if reply else "",
        input_tokens=tokens.of_request,
        cached_tokens=int(tokens.cache.read),
        cache_write_tokens=int(tokens.cache.write),
        output_tokens=tokens.of_reply,
        cost=step.cost or None,  # It is 0 for a subscription, and for a model with no prices.
    )


def charges_in(path: Path) -> Iterator[Charge]:
    sessions = [path]
    if session_file.is_in_database(path):
        sessions += (path.parent / each for each in database.subagent_ids(path.parent, path.name))
    for export in filter(None, map(session_file.load, sessions)):
        for record in session_file.records_of(export, Counter()):
            for part in record.parts:
                if part.type == "step-finish":
                    yield charge_of(part, record.info, record.info.time.created / 1000)
