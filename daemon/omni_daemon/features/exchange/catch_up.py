"""Importing what has happened in the engines' own interfaces, just before a request needs it.

So nothing watches their folders, and an idle daemon does no work.
"""

import logging
import os
from collections.abc import Sequence
from typing import Any

import trio

from omni_daemon.features.caller import Caller
from omni_daemon.features.exchange import discovery
from omni_daemon.features.exchange.discovery import Source
from omni_daemon.features.exchange.importer import Importer
from omni_daemon.features.lookup import find_revision
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import imports, native_copies
from omni_daemon.store.database import Db
from omni_protocol.errors import OmniError
from omni_protocol.requests import Request
from omni_protocol.requests.ask import Ask
from omni_protocol.requests.attach import Preview
from omni_protocol.requests.context import GetContext
from omni_protocol.requests.edit_history import GetPlan
from omni_protocol.requests.export import Export
from omni_protocol.requests.fork import Fork
from omni_protocol.requests.import_ import Imported
from omni_protocol.requests.log import Log
from omni_protocol.requests.ls import ListSessions
from omni_protocol.requests.native import LeaveNative
from omni_protocol.requests.open import Lend
from omni_protocol.requests.redact import Redact
from omni_protocol.requests.search import Search
from omni_protocol.requests.send import Send
from omni_protocol.requests.show import ListTurns, Show
from omni_protocol.requests.usage import GetUsage
from omni_protocol.settings import Settings

# These do not come from the file, so it is worth another try.
_PASSING = ("conflict", "config", "daemon", "store")


async def before(daemon: Daemon, caller: Caller, request: Request[Any]) -> None:
    """Only a person's request leads to an import, since that changes sessions."""
    if caller.is_agent or caller.is_http:
        return
    match request:
        case ListSessions() if caller.client == "chat":
            pass  # It asks as it draws, and must not wait.
        case ListSessions() | Search() | GetUsage():
            await _all_sessions(daemon, caller)
        case Redact():  # A copy may hold the secret in a turn that has not come back yet.
            await copies(daemon, caller, None)
        case Send(newest=True) | Preview(newest=True):
            await copies(daemon, caller, None)
        case Send(new=False) | Preview(new=False) | Ask() | Fork() | Lend() | LeaveNative():
            await _one_session(daemon, caller, request.session)
        case Show() | ListTurns() | GetContext() | Log() | Export():
            await _one_session(daemon, caller, request.session)
        case GetPlan(target=target) if target.file is None:
            await _one_session(daemon, caller, target.session)


async def _all_sessions(daemon: Daemon, caller: Caller) -> None:
    await copies(daemon, caller, None)
    if daemon.config.last_good().auto_import and caller.env is not None:
        sources = await trio.to_thread.run_sync(discovery.engines_files, caller.env)
        await import_changed(daemon, caller, sources)


async def _one_session(daemon: Daemon, caller: Caller, reference: str | None) -> None:
    if not native_copies.exist(daemon.database.reader):
        return
    try:
        session_id = find_revision(daemon, caller, reference).record.session.id
    except OmniError:
        return  # The request itself says what is wrong.
    await copies(daemon, caller, session_id)


async def copies(daemon: Daemon, caller: Caller, session_id: str | None) -> None:
    """Takes the new turns from one session's native copies, or with None from everyone's."""
    if left := native_copies.of_session(daemon.database.reader, session_id):
        files = [(copy.path, copy.kind) for copy in left]
        sources = await trio.to_thread.run_sync(discovery.existing, files)
        await import_changed(daemon, caller, sources)


async def import_changed(
    daemon: Daemon, caller: Caller, sources: Sequence[Source]
) -> list[Imported]:
    def unread(db: Db) -> list[Source]:
        return discovery.unread(db, daemon.scratch_root, sources)

    if not (changed := await daemon.database.read(unread)):
        return []
    env = caller.env or {}
    importer = Importer(
        daemon=daemon,
        actor="omni",
        env=env,
        cwd=env.get("HOME") or os.path.expanduser("~"),
        settings=Settings(),
        may_merge=False,
    )
    results, failed = await importer.run(changed), []
    for source, result in zip(changed, results, strict=True):
        if result.outcome == "failed" and result.problem and result.problem.kind not in _PASSING:
            logging.getLogger("omni").warning("Not imported: %s", result.problem.message)
            failed.append((source.path, source.stamp))
    if failed:
        await daemon.database.write(lambda db: imports.note_failures(db, failed))
    return results
