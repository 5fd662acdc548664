"""Handing a session over to its engine's own interface, and taking it back with the new turns.

The store records each session that is handed over as a `Loan`, and the new turns are in the
engine's file. So the client and the daemon may both exit in the meantime. The client and the
interface hold a lock file, which tells the daemon when both have ended.
"""

import fcntl
import logging
from contextlib import suppress
from pathlib import Path

import trio
from msgspec.structs import replace

from omni_daemon.engines import registry
from omni_daemon.engines.base import Environment
from omni_daemon.features.exchange import staging
from omni_daemon.features.exchange.copy import written
from omni_daemon.features.exchange.sync import Update
from omni_daemon.features.exchange.worker.process import Worker, open_worker
from omni_daemon.features.sessions.job_notices import handover_notices
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.spec import spec_for
from omni_daemon.store import chain, charges, imports, loans, native_copies, turns
from omni_daemon.store.loans import Loan
from omni_daemon.store.native_copies import NativeCopy
from omni_daemon.store.writer import Writer
from omni_daemon.system.errors import problem_of
from omni_protocol.errors import OmniError
from omni_protocol.messages import Note
from omni_protocol.requests.open import Lent, Returned

_POLL_SECONDS = 0.5


def lock_file(daemon: Daemon, session_id: str) -> Path:
    return daemon.folder / "open" / f"{session_id}.lock"


async def hand_over(daemon: Daemon, session_id: str, env: Environment, keep: bool) -> Lent:
    """Writes the session's context to a file of its engine's. Sends queue until it is back."""
    record, lock = daemon.record(session_id), lock_file(daemon, session_id)
    record.require_no_turn()
    spec = spec_for(daemon.config.get(), record.session, record.system, env)

    def begin(writer: Writer) -> None:
        writer.record.require_no_turn()
        if (writer.record.head, writer.session.engine) != (record.head, record.session.engine):
            raise OmniError("conflict", f"Session {session_id} changed meanwhile.", "Try again.")
        for entry in copy.context.new_entries:
            writer.append(entry)
            copy.origin.context = chain.context_key(writer.db, writer.record.head)
        writer.record.lent, writer.record.archived = True, False
        loan = Loan(
            session=session_id,
            engine_kind=spec.adapter.kind,
            file=str(copy.handover.file),
            origin=copy.origin,
            keep=keep,
        )
        loans.save(writer.db, loan)

    async with written(daemon, record, spec) as copy:
        lock.parent.mkdir(exist_ok=True)
        lock.touch()
        await daemon.update(session_id, begin)
    jobs = handover_notices(
        daemon, session_id, f"The interface does not know it, but `omni jobs {session_id}` does."
    )
    return Lent(
        session=session_id,
        command=copy.handover.command,
        cwd=record.session.cwd,
        file=str(copy.handover.file),
        lock=str(lock),
        resume=copy.command(copy.handover.resume),
        notices=[*copy.notices, *jobs],
    )


async def take_back(
    daemon: Daemon, session_id: str, ended: str | None, actor: str, env: Environment | None
) -> Returned:
    """Adds the new turns to the session.

    `ended` names the engine's file if its interface has ended. Only then is that file erased.
    """
    async with daemon.import_lock:
        returned = Returned(session_id, 0, [])
        loan = loans.get(daemon.database.reader, session_id)
        if loan is None or ended not in (None, loan.file):
            returned.notices.append(f"Session {session_id} was back already.")
            return returned
        session, lock = daemon.record(session_id).session, lock_file(daemon, session_id)
        if not loan.is_back:
            async with open_worker(daemon.database.path) as worker:
                await _add_new_turns(daemon, worker, loan, actor, returned)
        if loan.is_back and ended and not loan.keep:
            launch = None
            if env is not None:
                with suppress(OmniError):  # The files can be erased without the engine.
                    launch = spec_for(daemon.config.get(), session, None, env).launch
            await registry.adapter_for(loan.engine_kind).erase(Path(loan.file), launch)
        elif loan.is_back and not loan.keep:
            returned.notices.append(f"`omni import {loan.file}` imports any later messages.")
        await daemon.database.write(lambda db: loans.delete(db, session_id))
        lock.unlink(missing_ok=True)
        return returned


async def _add_new_turns(
    daemon: Daemon, worker: Worker, loan: Loan, actor: str, returned: Returned
) -> None:
    """Ends the handover. If the file cannot be read, `loan.is_back` stays false to keep it."""
    file = Path(loan.file)
    reading, fault = None, None
    try:
        reading = await worker.read(file, loan.engine_kind)
    except OmniError as error:
        fault = error.problem.message
    if reading is None and loan.origin.digests:
        fault = fault or f"{file} no longer holds the conversation."
    record, digests = daemon.record(loan.session), reading.digests if reading else []
    update = await daemon.database.read(lambda db: Update(db, record, loan.origin, digests))

    def end(writer: Writer) -> None:
        writer.record.lent, loan.is_back = False, fault is None
        if fault:
            returned.notices.append(f"Nothing was taken back from {loan.engine_kind}: {fault}")
            writer.append(Note("error", returned.notices[-1]))
            loans.delete(writer.db, writer.id)
        elif reading and rows:
            summary = f"turns in {loan.engine_kind}'s own interface"
            returned.notices += update.apply(writer, rows, "open", summary, actor)
            returned.notices += reading.warnings
            returned.added = update.message_count
            writer.session.title = writer.session.title or reading.about.title
            loan.origin.key = reading.key
        if reading:
            # The session's name for its engine may not be that of the kind.
            spent = (replace(each, engine="") for each in reading.charges)
            charges.add_to_session(writer.db, spent, writer.session)
        if not fault:
            loans.save(writer.db, loan)
            imports.save(writer.db, loan.origin)  # The engine may have made a copy.
            if loan.keep:
                imports.mark_replaced(writer.db, writer.id)
                native_copies.add(writer.db, NativeCopy(file, loan.engine_kind), loan.origin)
        staging.confirm(writer.db)
        turns.start_next(writer)

    async with staging.staged(daemon.database, worker, update.indexes) as rows:
        await daemon.update(loan.session, end)


async def take_back_when_closed(
    daemon: Daemon, session_id: str, file: str, env: Environment | None
) -> None:
    """Takes the session back once its interface has ended. Call it when the client has gone."""
    while (loan := loans.get(daemon.database.reader, session_id)) and loan.file == file:
        if _is_held(lock_file(daemon, session_id)):
            await trio.sleep(_POLL_SECONDS)
            continue
        try:
            await take_back(daemon, session_id, file, "omni", env)
        except Exception as error:
            logging.getLogger("omni").error("%s: %s", session_id, problem_of(error).message)
            return


def _is_held(lock: Path) -> bool:
    try:
        with open(lock, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


async def recover(daemon: Daemon) -> None:
    """Cleans up the imports, and watches the handovers, that an earlier daemon left unfinished."""
    await staging.discard_unconfirmed(daemon.database)
    for loan in loans.all_loans(daemon.database.reader):
        daemon.nursery.start_soon(take_back_when_closed, daemon, loan.session, loan.file, None)
