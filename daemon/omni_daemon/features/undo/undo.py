"""`omni undo` and `omni redo`: moving a session to another revision, with or without its files."""

from omni_daemon.features.caller import Caller
from omni_daemon.features.files import timeline
from omni_daemon.features.files.restore import Restore, Restored, checkout_of, git_env
from omni_daemon.features.lookup import find_session
from omni_daemon.features.registry import operation
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import file_effects, revisions, undo_redo
from omni_daemon.store.sessions import StoredSession
from omni_daemon.store.writer import Writer
from omni_protocol.errors import OmniError
from omni_protocol.requests.undo import Redo, Stepped, Undo


@operation
async def undo(daemon: Daemon, caller: Caller, request: Undo) -> Stepped:
    record, db = find_session(daemon, caller, request.session), daemon.database.reader
    record.require_no_turn()
    if request.to is None:
        target = undo_redo.to_undo(Writer(db, record)).base or 0
    else:
        target = revisions.get(db, record.session.id, request.to).number
    if request.files:
        return await _step_with_files(daemon, caller, record, request, target)
    stepped = await _step(daemon, caller, record, request, target)
    effect = file_effects.of_revision(db, record, record.position)
    if request.to is None and effect and effect.steps:
        again = f"`omni redo {record.session.id}`, then `omni undo {record.session.id} --files`"
        stepped.notices.append(f"Its changes to the files stay. To take them back too: {again}.")
    return stepped


@operation
async def redo(daemon: Daemon, caller: Caller, request: Redo) -> Stepped:
    record, db = find_session(daemon, caller, request.session), daemon.database.reader
    record.require_no_turn()
    target = undo_redo.to_redo(Writer(db, record)).number
    effect = file_effects.of_revision(db, record, target)
    if request.files and effect and effect.taken_back:
        return await _step_with_files(daemon, caller, record, request, target)
    return await _step(daemon, caller, record, request, target)


async def _step_with_files(
    daemon: Daemon, caller: Caller, record: StoredSession, request: Undo | Redo, target: int
) -> Stepped:
    session = record.session
    checkout = checkout_of(session.cwd, git_env(daemon, caller, session.id))
    without_files = "Without --files" if isinstance(request, Undo) else "With --no-files"
    restore = Restore(
        daemon=daemon,
        checkout=checkout,
        steps=timeline.between_revisions(daemon.database.reader, record, record.position, target),
        cwd=session.cwd,
        on_conflict=f"Set those edits aside first. {without_files}, only the conversation moves.",
    )
    if request.dry_run:
        files = await restore.preview()
        return Stepped(session=session, summary="", latest=record.latest, files=files)
    if request.latest is None:  # The steps are right only while there is no newer revision.
        request.latest = record.latest
    async with restore.carried_out() as restored:
        stepped = await _step(daemon, caller, record, request, target, restored)
    stepped.files = restored.report
    return stepped


async def _step(
    daemon: Daemon,
    caller: Caller,
    record: StoredSession,
    request: Undo | Redo,
    target: int,
    restored: Restored | None = None,
) -> Stepped:
    """Moves the conversation, and records in the same transaction any files that were restored."""
    if request.dry_run:
        return Stepped(session=record.session, summary="", latest=record.latest)

    def step(writer: Writer) -> Stepped:
        if request.latest not in (None, writer.record.latest):
            message = f"Session {writer.id} has changed in the meantime."
            raise OmniError("conflict", message, "Nothing was changed. Run the command again.")
        new_revision = None
        if isinstance(request, Redo):
            file_effects.set_taken_back(writer.db, writer.record, target, False)
            summary = undo_redo.redo(writer, caller.client)
        elif request.to is None:
            if request.files:
                file_effects.set_taken_back(writer.db, writer.record, writer.record.position, True)
            summary = undo_redo.undo(writer, caller.client)
        else:
            # Going to a named revision makes a new one, which can be undone with its files.
            summary = undo_redo.restore(writer, request.to, caller.client)
            new_revision = writer.record.position
        if restored:
            restored.record(writer, revision=new_revision)
        return Stepped(session=writer.session, summary=summary, latest=writer.record.latest)

    return await daemon.update(record.session.id, step)
