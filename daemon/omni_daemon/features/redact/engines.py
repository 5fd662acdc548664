"""Which running engines hold a secret. Their memory cannot be redacted, so they are stopped."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import trio
from msgspec import Struct

from omni_daemon.features.redact import files
from omni_daemon.features.redact.secret import Secret
from omni_daemon.features.redact.tables import Findings
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.session import LiveSession
from omni_protocol.errors import OmniError

# These are the places in the store whose text an engine has been given, or has reported.
_KNOWN_TO_ENGINES = {"message", "summary", "background job", "sub-agent"}


class Traces(Struct, frozen=True):
    """What engines hold outside the store, as when a sub-agent or a job printed the secret."""

    caches: int = 0
    sessions: frozenset[str] = frozenset()


async def find_traces(daemon: Daemon, secret: Secret) -> Traces:
    folders = daemon.scratch_folders

    def any_holds(roots: Iterable[Path]) -> bool:
        return any(files.holds_whole(path, secret) for path in files.files_under(*roots))

    cached = await trio.to_thread.run_sync(
        lambda: [each for each in folders if any_holds([each.folder, *each.owned()])]
    )
    saved = await trio.to_thread.run_sync(
        lambda: [each for each in folders if any_holds(each.leftovers.paths())]
    )
    holders = [
        live.id
        for live in list(daemon.live_sessions.values())
        if {*live.engine.scratch_folders} & {*cached, *saved}
        or await _has_job_that_printed(live, secret)
    ]
    return Traces(caches=len(cached), sessions=frozenset(holders))


async def _has_job_that_printed(live: LiveSession, secret: Secret) -> bool:
    for job in live.jobs:
        with suppress(OmniError):  # It has ended, or it has no output.
            if secret.is_in(await live.job_output(job.id)):
                return True
    return False


def sessions_holding(
    daemon: Daemon, secret: Secret, found: Findings, traces: Traces
) -> list[LiveSession]:
    """Returns the sessions with an engine that may hold the secret, or is about to.

    An engine outlives an undo or an edit, and a replaced one lives on for its jobs. So a secret
    in any revision counts, even if the context no longer has it.
    """

    def holds_it(live: LiveSession) -> bool:
        if live.id in found.in_context or live.id in traces.sessions:
            return True
        if live.turn and secret.is_in((live.turn.streaming, live.turn.requests)):
            return True
        if secret.is_in(live.work.now):
            return True
        places = found.places.get(live.id, ())
        # An idle engine costs nothing to replace, so for it any place is reason enough.
        return bool(_KNOWN_TO_ENGINES.intersection(places) if _is_busy(live) else places)

    return [*filter(holds_it, daemon.live_sessions.values())]


def busy_ids(holding_it: list[LiveSession]) -> list[str]:
    return [live.id for live in holding_it if _is_busy(live)]


def _is_busy(live: LiveSession) -> bool:
    return bool(live.turn or live.has_background_work)
