"""Importing files one by one. A file that fails does not stop the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from omni_daemon.engines.base import Environment
from omni_daemon.features.exchange import discovery, new_session, staging
from omni_daemon.features.exchange.discovery import Source
from omni_daemon.features.exchange.sync import Update
from omni_daemon.features.exchange.worker.jobs import Reading
from omni_daemon.features.exchange.worker.process import Worker, open_worker
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import chain, imports, loans
from omni_daemon.store.database import Db
from omni_daemon.store.imports import ImportRecord
from omni_daemon.store.writer import Transaction, Writer
from omni_daemon.system.errors import problem_of
from omni_protocol.errors import OmniError, Problem
from omni_protocol.hints import Hint, Suggestion
from omni_protocol.requests.import_ import Imported
from omni_protocol.settings import Settings


def failed(name: str, error: Exception) -> Imported:
    problem = problem_of(error)
    if name not in problem.message:
        problem = replace(problem, message=f"{name}: {problem.message}")
    return Imported(file=name, outcome="failed", problem=problem)


def _empty(name: str) -> Imported:
    return Imported(
        file=name, outcome="empty", problem=Problem("usage", f"{name} holds no conversation.")
    )


def _omnis_own(name: str) -> Imported:
    message = f"{name} is omni's own copy of a session that it has already."
    problem = Problem("usage", message).with_hint(Hint(Suggestion("ls"), " lists them."))
    return Imported(file=name, outcome="own", problem=problem)


def _nothing_new(name: str, session_id: str | None) -> Imported:
    if session_id:
        return Imported(file=name, outcome="unchanged", session=session_id)
    message = f"The session of {name} was removed, so it is not brought back."
    return Imported(
        file=name, outcome="removed", problem=Problem("conflict", message, "Add --again to do so.")
    )


@dataclass(kw_only=True)
class Importer:
    daemon: Daemon
    actor: str
    env: Environment
    cwd: str
    """The directory to use for a conversation that names none."""
    settings: Settings
    again: bool

    async def run(
        self, sources: Sequence[Source], on_progress: Callable[[int], None]
    ) -> list[Imported]:
        """Returns each file's outcome. `on_progress` is told how many files are done."""
        known = await self.daemon.database.read(lambda db: [self._known(db, s) for s in sources])
        results = {index: result for index, result in enumerate(known) if result}
        waiting = [index for index in reversed(range(len(sources))) if index not in results]
        while waiting:
            async with open_worker(self.daemon.database.path) as worker:
                while waiting and worker.is_usable and not self.daemon.stopping.is_set():
                    on_progress(len(results))
                    source = sources[index := waiting.pop()]
                    try:
                        async with self.daemon.import_lock:
                            results[index] = await self._import(worker, source)
                    except Exception as error:
                        results[index] = failed(source.name, error)
            if waiting and self.daemon.stopping.is_set():
                raise OmniError("daemon", "The daemon is stopping.", "Import again for the rest.")
        return [results[index] for index in range(len(sources))]

    def _known(self, db: Db, source: Source) -> Imported | None:
        if self.again or not (seen := imports.seen_file(db, source.path, source.stamp)):
            return None
        if seen.has_conversation:
            return _nothing_new(source.name, seen.session)
        return _empty(source.name)

    async def _import(self, worker: Worker, source: Source) -> Imported:
        database, scratch_root = self.daemon.database, self.daemon.scratch_root
        if await database.read(lambda db: discovery.is_omnis_own(db, scratch_root, source.path)):
            return _omnis_own(source.name)
        if source.kind and not (source.path.exists() or source.path.parent.is_file()):
            return _empty(source.name)  # Its engine has just deleted it.
        if (reading := await worker.read(source.path, source.kind)) is None:
            await database.write(lambda db: imports.note_file(db, source.path, source.stamp, None))
            return _empty(source.name)
        if any(loan.origin.key == reading.key for loan in loans.all_loans(database.reader)):
            return _omnis_own(source.name)
        origin = None if self.again else imports.get(database.reader, reading.key)
        if origin is None:
            result = await self._create(worker, source, reading)
        else:
            result = await self._update(worker, source, reading, origin)
        if result.outcome in ("new", "updated"):
            result.skipped = reading.skipped
            result.notices += reading.warnings
        return result

    async def _create(self, worker: Worker, source: Source, reading: Reading) -> Imported:
        config = self.daemon.config.get()
        resolved = new_session.settings_for(
            reading.about, self.settings, config, self.env, self.cwd
        )

        def create(transaction: Transaction) -> None:
            summary = f"imported from {source.name}"
            writer = new_session.create(transaction, resolved, reading, rows, self.actor, summary)
            context = chain.context_key(writer.db, writer.record.head)
            _record_import(
                writer.db, source, ImportRecord(reading.key, writer.id, context, reading.digests)
            )

        async with staging.staged(
            self.daemon.database, worker, range(len(reading.digests))
        ) as rows:
            await self.daemon.transact(create)
        session = resolved.session
        return Imported(
            file=source.name,
            outcome="new",
            session=session.id,
            added=session.message_count,
            skipped={},
            notices=resolved.notices,
        )

    async def _update(
        self, worker: Worker, source: Source, reading: Reading, origin: ImportRecord
    ) -> Imported:
        database, result = self.daemon.database, _nothing_new(source.name, origin.session)
        # An export never brings anything new, because one that has changed has another key.
        if origin.session is None or reading.log:
            await database.write(lambda db: _record_import(db, source, origin))
            return result
        record, has_ids = self.daemon.record(origin.session), reading.has_ids
        update = await database.read(
            lambda db: Update(db, record, origin, reading.digests, has_ids)
        )

        def apply(writer: Writer) -> None:
            writer.session.title = reading.about.title or writer.session.title
            if rows:
                updated = max(writer.session.updated, reading.about.updated)
                summary = f"more from {source.name}"
                result.notices = update.apply(writer, rows, "import", summary, self.actor)
                result.outcome, result.added = "updated", update.message_count
                writer.session.updated = updated
            _record_import(writer.db, source, origin)

        if update.indexes:
            record.require_no_turn()
        async with staging.staged(database, worker, update.indexes) as rows:
            await self.daemon.update(origin.session, apply)
        return result


def _record_import(db: Db, source: Source, origin: ImportRecord) -> None:
    staging.confirm(db)
    imports.save(db, origin)
    imports.note_file(db, source.path, source.stamp, origin.key)
