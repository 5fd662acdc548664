from collections.abc import Callable

from omni_daemon.features.caller import Caller
from omni_daemon.features.files import timeline
from omni_daemon.features.files.restore import Restore, checkout_of, git_env
from omni_daemon.features.registry import operation
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import file_effects, revisions, undo_redo
from omni_daemon.store.sessions import StoredSession
from omni_daemon.store.writer import Writer
from omni_protocol.errors import OmniError
from omni_protocol.requests.undo import Redo, Stepped, Undo


@operation
async def undo(daemon: Daemon, caller: Caller, request: Undo) -> Stepped:
    record, db = caller.find(daemon, request.session), daemon.database.reader
    record.require_no_turn()
    if request.to is None:
        target = undo_redo.to_undo(Writer(db, record)).base or 0
    else:
        target = revisions.get(db, record.session.id, request.to).number

    def step(writer: Writer) -> str:
        if request.to is not None:
            return undo_redo.restore(writer, request.to, caller.client)
        if request.files:
            file_effects.set_taken_back(writer.db, writer.record, writer.record.position, True)
        return undo_redo.undo(writer, caller.client)

    if request.files:
        return await _step_with_files(daemon, caller, record, request, target, step)
    stepped = await _step(daemon, record, request, step)
    effect = file_effects.of_revision(db, record, record.position)
    if request.to is None and effect and effect.steps:
        again = f"`omni redo {record.session.id}`, then `omni undo {record.session.id} --files`"
        stepped.notices.append(f"Its changes to the files stay. To take them back too: {again}.")
    return stepped


@operation
async def redo(daemon: Daemon, caller: Caller, request: Redo) -> Stepped:
    record, db = caller.find(daemon, request.session), daemon.database.reader
    record.require_no_turn()
    target = undo_redo.to_redo(Writer(db, record)).number
    effect = file_effects.of_revision(db, record, target)

    def step(writer: Writer) -> str:
        file_effects.set_taken_back(writer.db, writer.record, target, False)
        return undo_redo.redo(writer, caller.client)

    if request.files and effect and effect.taken_back:
        return await _step_with_files(daemon, caller, record, request, target, step)
    return await _step(daemon, record, request, step)


async def _step(
    daemon: Daemon, record: StoredSession, request: Undo | Redo, step: Callable[[Writer], str]
) -> Stepped:
    if request.dry_run:
        return Stepped(session=record.session, summary="", latest=record.latest)

    def checked(writer: Writer) -> Stepped:
        if request.latest not in (None, writer.record.latest):
            message = f"Session {writer.id} has changed in the meantime."
            raise OmniError("conflict", message, "Nothing was changed. Run the command again.")
        return Stepped(session=writer.session, summary=step(writer), latest=writer.record.latest)

    return await daemon.update(record.session.id, checked)


async def _step_with_files(
    daemon: Daemon,
    caller: Caller,
    record: StoredSession,
    request: Undo | Redo,
    target: int,
    step: Callable[[Writer], str],
) -> Stepped:
    session = record.session
    checkout = checkout_of(session.cwd, git_env(daemon, caller, session.id))
    steps = timeline.between_revisions(daemon.database.reader, record, record.position, target)
    alone = "Without --files" if isinstance(request, Undo) else "With --no-files"
    instead = f"Set those edits aside first. {alone}, only the conversation moves."
    restore = Restore(daemon, checkout, steps, session.cwd, instead)
    if request.dry_run:
        return Stepped(
            session=session, summary="", latest=record.latest, files=await restore.preview()
        )
    if request.latest is None:
        request.latest = record.latest
    async with restore.carried_out() as (report, record_change):

        def with_files(writer: Writer) -> str:
            summary = step(writer)
            record_change(writer, isinstance(request, Undo) and request.to is not None)
            return summary

        stepped = await _step(daemon, record, request, with_files)
    stepped.files = report
    return stepped
