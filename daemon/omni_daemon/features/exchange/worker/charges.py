"""What the requests in an imported file used. This runs in the worker."""

from pathlib import Path

from msgspec.structs import replace

from omni_daemon.engines import registry
from omni_daemon.formats.omni import About, Bundle
from omni_daemon.history.charges import Charge, session_total
from omni_daemon.history.conversation import Conversation


def charges_of(found: Conversation | Bundle, path: Path, about: About) -> list[Charge]:
    """Returns each request once, also those that were rewound or that a sub-agent made."""
    if isinstance(found, Bundle):
        total = session_total(about.usage, about.created, about.updated)
        every = [total] if found.charges is None else found.charges
    elif found.engine in registry.VENDORS:
        every = [*registry.charges_in(found.engine, path)]
    else:
        return []
    # The lines of one reply may each have a count, which grows as it streams.
    final = {each.key: each for each in sorted(every, key=lambda each: each.output_tokens)}
    return [
        replace(
            each,
            time=each.time or about.updated,
            engine=each.engine or about.engine or "",
            model=each.model or about.answered_by or about.model or "",
        )
        for each in final.values()
        if not each.is_empty
    ]
