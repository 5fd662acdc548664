"""`omni import`: making sessions from other programs' files, and from exports."""

import os
import time
from collections.abc import Callable
from functools import partial

import trio

from omni_daemon.engines import registry
from omni_daemon.features.caller import Caller
from omni_daemon.features.exchange import discovery
from omni_daemon.features.exchange.importer import Importer, failed, import_newest
from omni_daemon.features.lookup import make_current
from omni_daemon.features.registry import operation
from omni_daemon.features.usage.pricing import look_up_ahead
from omni_daemon.history.outline import context_tokens
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.hub import publish_to
from omni_daemon.runtime.sizes import scale_of
from omni_daemon.store import chain
from omni_daemon.store.database import Db
from omni_daemon.store.sessions import StoredSession
from omni_daemon.system.config import Config
from omni_protocol.errors import OmniError
from omni_protocol.events import Activity
from omni_protocol.requests.import_ import Import, Imported, ImportReport, Weight
from omni_protocol.settings import Settings

_PROGRESS_SECONDS = 0.1


@operation
async def import_(daemon: Daemon, caller: Caller, request: Import) -> ImportReport:
    _check(request)
    daemon.config.get()  # A broken config.toml is refused once, not for each conversation.
    env = caller.required_env(daemon, None)
    # A conversation that names no directory gets this one. With --all, that is the home folder.
    cwd = (env.get("HOME") if request.all else None) or caller.cwd or os.path.expanduser("~")
    importer = Importer(
        daemon=daemon,
        actor=caller.client,
        env=env,
        cwd=cwd,
        settings=request.settings,
        again=request.again,
    )
    with caller.while_connected():
        if request.all:
            sources = await trio.to_thread.run_sync(discovery.engines_files, env)
            files = await importer.run(sources, _progress_reporter(caller, len(sources)))
            daemon.nursery.start_soon(look_up_ahead, daemon.database, daemon.config.last_good())
            return ImportReport(files)
        if request.last:
            sources = await trio.to_thread.run_sync(discovery.engines_files, env, cwd)
            files = [(await import_newest(importer, sources))[1]]
        else:
            files = await _import_named(importer, caller, request.files)
    if len(files) > 1 or not (session_id := files[0].session):
        return ImportReport(files)
    await daemon.update(session_id, partial(make_current, caller))
    stored, config = daemon.record(session_id), daemon.config.last_good()
    return ImportReport(
        files,
        weight=await daemon.database.read(lambda db: _context_size(db, config, stored)),
        can_open=registry.kind_of(config, stored.session.engine) in registry.VENDORS,
    )


def _check(request: Import) -> None:
    if sum([bool(request.files), request.last, request.all]) != 1:
        hint = "--last is the newest session of this directory, and --all is every one."
        raise OmniError("usage", "Give files to import, or --last, or --all.", hint)
    if request.all and (request.again or request.settings != Settings()):
        raise OmniError(
            "usage", "--all takes no settings and no --again.", "Name a file for those."
        )
    if request.settings.name and len(request.files) > 1:
        raise OmniError("usage", "Two sessions cannot have one name.", "Give one file.")


async def _import_named(
    importer: Importer, caller: Caller, words: tuple[str, ...]
) -> list[Imported]:
    found: list[discovery.Source | Imported] = []
    for word in words:
        try:
            found.append(
                await trio.to_thread.run_sync(discovery.named, word, caller.cwd, importer.env)
            )
        except (OmniError, OSError, ValueError) as error:
            found.append(failed(word, error))
    sources = [each for each in found if isinstance(each, discovery.Source)]
    results = iter(await importer.run(sources, _progress_reporter(caller, len(sources))))
    return [each if isinstance(each, Imported) else next(results) for each in found]


def _progress_reporter(caller: Caller, total: int) -> Callable[[int], None]:
    last_report = 0.0

    def report(done: int) -> None:
        nonlocal last_report
        if caller.listener and total > 1 and time.monotonic() > last_report + _PROGRESS_SECONDS:
            last_report = time.monotonic()
            publish_to(caller.listener, Activity("", f"Importing file {done + 1:,} of {total:,}"))

    return report


def _context_size(db: Db, config: Config, stored: StoredSession) -> Weight:
    rows, heaviest = chain.outline(db, stored.head), 0
    for row in reversed(rows):
        if row.kind in ("clear", "compaction"):
            break
        heaviest = max(heaviest, row.tokens if row.kind == "tool" else 0)
    scale = scale_of(db, config, stored)
    return Weight(context_tokens(rows, scale), scale.of_estimate(heaviest))
