"""Taking a session from an engine's own interface, and leaving one there for it to resume."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio
from msgspec.structs import replace

from omni_daemon.engines import registry
from omni_daemon.features.caller import Caller
from omni_daemon.features.exchange import catch_up, discovery
from omni_daemon.features.exchange.copy import written
from omni_daemon.features.exchange.discovery import Source
from omni_daemon.features.exchange.importer import Importer, import_newest
from omni_daemon.features.exchange.worker.process import open_worker
from omni_daemon.features.lookup import find_revision, make_current, newest_session
from omni_daemon.features.registry import operation
from omni_daemon.features.sessions.settings import resolve_settings
from omni_daemon.features.sessions.trust import require_trust
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.spec import spec_for
from omni_daemon.store import imports, native_copies
from omni_daemon.store.native_copies import NativeCopy
from omni_daemon.store.writer import Writer
from omni_daemon.system import running
from omni_daemon.system.manifests import manifests, titles
from omni_protocol.errors import OmniError
from omni_protocol.requests.native import (
    LeaveNative,
    Left,
    Offer,
    Offered,
    OfferNative,
    Taken,
    TakeNative,
)
from omni_protocol.settings import Settings

_MOST_OFFERED = 5


@operation
async def take_native(daemon: Daemon, caller: Caller, request: TakeNative) -> Taken:
    config, env = daemon.config.get(), caller.required_env(daemon, None)
    importer = Importer(
        daemon=daemon,
        actor=caller.client,
        env=env,
        cwd=request.settings.cwd or caller.cwd or os.path.expanduser("~"),
        settings=request.settings,
        may_merge=False,
    )
    wanted = registry.lookup(config, request.engine)[0].kind if request.engine else None
    with caller.while_connected():
        sources = await trio.to_thread.run_sync(discovery.engines_files, env, importer.cwd)
        sources = [
            s for s in sources if wanted in (None, s.kind) and request.file in (None, s.name)
        ]
        source, result = await import_newest(importer, sources, wanted)
        if result.outcome == "removed":
            importer.again = True
            [result] = await importer.run([source])
    if result.problem:
        raise OmniError.of(result.problem)
    assert result.session and source.kind
    await catch_up.copies(daemon, caller, result.session)
    await daemon.update(result.session, partial(make_current, caller))
    session, adapter = daemon.record(result.session).session, registry.adapter_for(source.kind)
    is_own = registry.kind_of(config, session.engine) == source.kind
    return Taken(
        session=session.id,
        engine=request.engine or (session.engine if is_own else source.kind),
        program=manifests()[source.kind].title,
        title=session.title,
        file=source.name,
        open_in=await trio.to_thread.run_sync(
            adapter.process_holding, source.path, importer.cwd, env
        ),
        notices=result.notices,
    )


@operation
async def offer_native(daemon: Daemon, caller: Caller, request: OfferNative) -> Offer:
    database, cwd = daemon.database, caller.cwd
    if not cwd or caller.env is None or newest_session(daemon, caller):
        return Offer()
    if imports.was_offered(database.reader, Path(cwd)):
        return Offer()
    sources = await trio.to_thread.run_sync(discovery.engines_files, caller.env, cwd)
    waiting = await database.read(lambda db: discovery.unread(db, daemon.scratch_root, sources))
    if not waiting:
        return Offer()
    offered: list[Offered] = []
    async with open_worker(database.path) as worker:
        while waiting and worker.is_usable and len(offered) < _MOST_OFFERED:
            source = waiting.pop(0)
            with suppress(OmniError):  # A damaged file must not keep the chat from opening.
                if source.kind and (reading := await worker.read(source.path, source.kind)):
                    program, about = manifests()[source.kind].title, reading.about
                    offered.append(
                        Offered(
                            file=source.name,
                            program=program,
                            title=about.title,
                            updated=about.updated,
                        )
                    )
    if offered:
        await database.write(lambda db: imports.note_offer(db, Path(cwd)))
    return Offer(offered, more=len(waiting))


@operation
async def leave_native(daemon: Daemon, caller: Caller, request: LeaveNative) -> Left:
    named = find_revision(daemon, caller, request.session)
    record, env = named.record, caller.required_env(daemon, named.record.session.id)
    if named.revision is None:
        record.require_no_turn()
    if not record.session.message_count:
        message = f"Session {named.name} has no messages, so there is nothing to resume."
        raise OmniError("usage", message, "Start the engine by itself.")
    session, notices = record.session, []
    if request.engine not in (None, session.engine) or request.model:
        asked = Settings(engine=request.engine, model=request.model)
        resolved = resolve_settings(daemon, caller, asked, record)
        session, notices = resolved.session, resolved.notices
    spec = spec_for(daemon.config.get(), session, record.system, env)
    if spec.adapter.kind not in registry.VENDORS:
        message = f"{session.engine} has no interface of its own that could resume a session."
        raise OmniError("unsupported", message, f"Choose {titles('or')} with -e.")
    require_trust(daemon, caller, session, env)
    spec = spec_for(daemon.config.get(), session, record.system, env)  # It may be trusted now.
    # The copy is resumed under the user's own settings, so no limit of omni's is written into it.
    spec = spec.with_mode_of(replace(spec.launch, permissions="all"))

    def remember(writer: Writer) -> None:
        if named.revision is None:  # A copy of an old revision replaces nothing.
            imports.mark_replaced(writer.db, writer.id)
        native_copies.add(writer.db, NativeCopy(copy.handover.file, spec.adapter.kind), copy.origin)
        imports.note_file(writer.db, copy.source.path, copy.source.stamp, copy.origin.key)

    async with written(daemon, record, spec) as copy:
        await daemon.update(record.session.id, remember)
    if (taken := request.replaces) and taken.open_in:
        daemon.nursery.start_soon(_keep_newest, daemon, caller, copy.source, session.cwd, taken)
    return Left(
        session=record.session.id,
        cwd=session.cwd,
        file=str(copy.handover.file),
        resume=copy.command(copy.handover.resume),
        resume_newest=copy.command(spec.adapter.resume_newest),
        notices=[*notices, *copy.notices],
    )


async def _keep_newest(daemon: Daemon, caller: Caller, copy: Source, cwd: str, old: Taken) -> None:
    """An engine that quits may write to its file once more, which would make that the newest."""
    assert old.open_in
    await running.ended(old.open_in)
    sources = await trio.to_thread.run_sync(discovery.engines_files, caller.env or {}, cwd)
    newest = [each for each in sources if each.kind == copy.kind][:1]
    if [each.name for each in newest] != [old.file] or copy not in sources or not copy.kind:
        return  # It is the newest still, or has been resumed.
    results = await catch_up.import_changed(daemon, caller, newest)
    # If the user went on there after all, that is the conversation to resume.
    if all(each.outcome == "unchanged" for each in results):
        with suppress(OSError):
            await trio.to_thread.run_sync(registry.adapter_for(copy.kind).make_newest, copy.path)
