from collections.abc import Callable

from omni_daemon.operations import operation, timeline
from omni_daemon.operations.caller import Caller
from omni_daemon.operations.restoring import Restore, checkout_of, git_env
from omni_daemon.running.service import Service
from omni_daemon.store import chain, revisions, snapshots, stepping
from omni_daemon.store.database import Db
from omni_daemon.store.records import Record
from omni_daemon.store.writer import Writer
from omni_protocol.errors import OmniError
from omni_protocol.requests.revisions import Log, Redo, Stepped, Undo
from omni_protocol.views import Revision


@operation
async def undo(service: Service, caller: Caller, request: Undo) -> Stepped:
    record, db = caller.find(service, request.session), service.database.glance
    record.require_no_turn()
    if request.to is None:
        target = stepping.to_undo(Writer(db, record)).base or 0
    else:
        target = revisions.get(db, record.session.id, request.to).number

    def step(writer: Writer) -> str:
        if request.to is not None:
            return stepping.restore(writer, request.to, caller.client)
        if request.files:
            snapshots.set_taken_back(writer.db, writer.record, writer.record.position, True)
        return stepping.undo(writer, caller.client)

    if request.files:
        return await _step_with_files(service, caller, record, request, target, step)
    stepped = await _step(service, record, request, step)
    effect = snapshots.of_revision(db, record, record.position)
    if request.to is None and effect and effect.steps:
        again = f"`omni redo {record.session.id}`, then `omni undo {record.session.id} --files`"
        stepped.notices.append(f"Its changes to the files stay. To take them back too: {again}.")
    return stepped


@operation
async def redo(service: Service, caller: Caller, request: Redo) -> Stepped:
    record, db = caller.find(service, request.session), service.database.glance
    record.require_no_turn()
    target = stepping.to_redo(Writer(db, record)).number
    effect = snapshots.of_revision(db, record, target)

    def step(writer: Writer) -> str:
        snapshots.set_taken_back(writer.db, writer.record, target, False)
        return stepping.redo(writer, caller.client)

    if request.files and effect and effect.taken_back:
        return await _step_with_files(service, caller, record, request, target, step)
    return await _step(service, record, request, step)


async def _step(
    service: Service, record: Record, request: Undo | Redo, step: Callable[[Writer], str]
) -> Stepped:
    if request.dry_run:
        return Stepped(record.session, "", record.latest)

    def checked(writer: Writer) -> Stepped:
        if request.latest not in (None, writer.record.latest):
            message = f"Session {writer.id} has changed in the meantime."
            raise OmniError("conflict", message, "Nothing was changed. Run the command again.")
        return Stepped(writer.session, step(writer), writer.record.latest)

    return await service.update(record.session.id, checked)


async def _step_with_files(
    service: Service,
    caller: Caller,
    record: Record,
    request: Undo | Redo,
    target: int,
    step: Callable[[Writer], str],
) -> Stepped:
    session = record.session
    checkout = checkout_of(session.cwd, git_env(service, caller, session.id))
    steps = timeline.between_revisions(service.database.glance, record, record.position, target)
    alone = "Without --files" if isinstance(request, Undo) else "With --no-files"
    instead = f"Set those edits aside first. {alone}, only the conversation moves."
    restore = Restore(service, checkout, steps, session.cwd, instead)
    if request.dry_run:
        return Stepped(session, "", record.latest, await restore.preview())
    if request.latest is None:
        request.latest = record.latest
    async with restore.carried_out() as (report, record_change):

        def with_files(writer: Writer) -> str:
            summary = step(writer)
            record_change(writer, isinstance(request, Undo) and request.to is not None)
            return summary

        stepped = await _step(service, record, request, with_files)
    stepped.files = report
    return stepped


@operation
async def log(service: Service, caller: Caller, request: Log) -> list[Revision]:
    record = caller.find(service, request.session, "read")

    def read(db: Db) -> list[Revision]:
        return [
            Revision(
                *(logged.number, logged.kind, logged.summary, logged.actor, logged.time),
                message_count=chain.message_count(db, logged.head),
                current=logged.number == record.position,
            )
            for logged in revisions.newest_first(db, record.session.id)
        ]

    return await service.database.read(read)
