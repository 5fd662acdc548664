"""Importing files one by one. A file that fails does not stop the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from omni_daemon.engines.base import Environment
from omni_daemon.features.exchange import discovery, new_session, older_imports, staging
from omni_daemon.features.exchange.discovery import Source
from omni_daemon.features.exchange.sync import Update, fork_point, has_new_messages
from omni_daemon.features.exchange.worker.jobs import Reading
from omni_daemon.features.exchange.worker.process import Worker, open_worker
from omni_daemon.formats.omni import About
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.settings import Resolved
from omni_daemon.store import chain, charges, imports, loans, native_copies
from omni_daemon.store.database import Db
from omni_daemon.store.imports import ImportRecord
from omni_daemon.store.sessions import StoredSession
from omni_daemon.store.writer import Transaction, Writer
from omni_daemon.system.errors import problem_of
from omni_daemon.system.manifests import titles
from omni_protocol.errors import OmniError, Problem
from omni_protocol.hints import Hint, Suggestion
from omni_protocol.messages import Note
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
    again: bool = False
    may_merge: bool = True
    """Whether new turns may be added to a history that has changed in omni. If not, they fork."""

    async def run(
        self, sources: Sequence[Source], on_progress: Callable[[int], None] = lambda done: None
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
        if known := self._known(database.reader, source):  # Another import has just read it.
            return known
        if await database.read(lambda db: discovery.is_omnis_own(db, scratch_root, source.path)):
            return _omnis_own(source.name)
        if source.kind and not (source.path.exists() or source.path.parent.is_file()):
            return _empty(source.name)  # Its engine has just deleted it.
        if (reading := await worker.read(source.path, source.kind)) is None:
            await database.write(lambda db: imports.note_file(db, source.path, source.stamp, None))
            return _empty(source.name)
        if any(loan.origin.key == reading.key for loan in loans.all_loans(database.reader)):
            return _omnis_own(source.name)
        if not self.again and (seen := await database.write(partial(_count, source, reading))):
            return _nothing_new(source.name, seen.session)
        # A copy's own key changes if it is rewound to its first message.
        reading.key = native_copies.origin_at(database.reader, source.path) or reading.key
        origin = None if self.again else await database.write(partial(_origin, source, reading))
        if origin is None:
            result = await self._create(worker, source, reading)
        else:
            result = await self._update(worker, source, reading, origin)
        if result.outcome in ("new", "updated", "forked"):
            result.skipped = reading.skipped
            result.notices += reading.warnings
        return result

    def _settings_for(self, reading: Reading) -> Resolved:
        config = self.daemon.config.get()
        return new_session.settings_for(reading.about, self.settings, config, self.env, self.cwd)

    async def _create(self, worker: Worker, source: Source, reading: Reading) -> Imported:
        resolved = self._settings_for(reading)

        def create(transaction: Transaction) -> None:
            summary = f"imported from {source.name}"
            writer = new_session.create(transaction, resolved, reading, rows, self.actor, summary)
            context = chain.context_key(writer.db, writer.record.head)
            _record_import(
                writer.db,
                source,
                reading,
                ImportRecord(reading.key, writer.id, context, reading.digests, is_current=True),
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
            await database.write(lambda db: _record_import(db, source, reading, origin))
            return result
        record, has_ids = self.daemon.record(origin.session), reading.has_ids
        has_diverged = chain.context_key(database.reader, record.head) != origin.context
        may_merge = self.may_merge and origin.role == "imported"
        if origin.role == "replaced" or (has_diverged and not may_merge):
            if has_new_messages(origin, reading.digests):
                return await self._fork(worker, source, reading, record, fork_point(origin))
            await database.write(lambda db: _record_import(db, source, reading, origin))
            return result
        update = await database.read(
            lambda db: Update(db, record, origin, reading.digests, has_ids)
        )

        def apply(writer: Writer) -> None:
            if origin.role == "imported" or not writer.session.title:
                writer.session.title = reading.about.title or writer.session.title
            if rows:
                updated = max(writer.session.updated, reading.about.updated)
                summary = f"more from {source.name}"
                result.notices = update.apply(writer, rows, "import", summary, self.actor)
                result.outcome, result.added = "updated", update.message_count
                writer.session.updated = updated
                if not may_merge:
                    _follow_model(writer, reading.about)
            _record_import(writer.db, source, reading, origin)

        if update.indexes:
            record.require_no_turn()
        async with staging.staged(database, worker, update.indexes) as rows:
            await self.daemon.update(origin.session, apply)
        return result

    async def _fork(
        self,
        worker: Worker,
        source: Source,
        reading: Reading,
        parent: StoredSession,
        origin: ImportRecord,
    ) -> Imported:
        """Puts the file's new turns after the history that produced them, in a new session."""
        database, start = self.daemon.database, replace(parent, head=origin.context)
        update = await database.read(lambda db: Update(db, start, origin, reading.digests))
        resolved = self._settings_for(reading)
        resolved.session.title = reading.about.title

        def create(transaction: Transaction) -> None:
            writer = transaction.create(
                resolved.session,
                resolved.system,
                self.actor,
                summary=f"fork of {parent.session.id}",
                source=parent,
                head=start.head,
            )
            origin.session = writer.id
            update.apply(writer, rows, "import", f"more from {source.name}", self.actor)
            writer.session.updated = reading.about.updated
            _record_import(writer.db, source, reading, origin)
            # An import that nobody asked for has no other way to say so.
            told = transaction.open(parent.session.id)
            updated = told.session.updated
            told.append(Note("engine", notice()))
            told.session.updated = updated

        def notice() -> str:
            return (
                f"Turns in the engine's own interface went on from an older history of "
                f"{parent.session.id}, so they are in the fork {origin.session}."
            )

        async with staging.staged(database, worker, update.indexes) as rows:
            await self.daemon.transact(create)
        return Imported(
            file=source.name,
            outcome="forked",
            session=origin.session,
            added=update.message_count,
            notices=[notice(), *resolved.notices],
        )


async def import_newest(
    importer: Importer, sources: Sequence[Source], kind: str | None = None
) -> tuple[Source, Imported]:
    """Imports the first of a directory's files that has a conversation. `kind` is for the error."""
    for source in sources:
        [result] = await importer.run([source])
        if result.outcome not in ("empty", "own"):
            return source, result
    programs = f"{kind} has" if kind else f"{titles('and')} have"
    hint = "Run this in the directory where it began, or use `omni import --all`."
    raise OmniError("not_found", f"{programs} no session in {importer.cwd}.", hint)


def _count(source: Source, reading: Reading, db: Db) -> imports.SeenFile | None:
    """Takes only the usage of an unchanged file, whose messages an older omni read otherwise."""
    if seen := imports.take_uncounted(db, source.path, source.stamp):
        charges.add(db, reading.charges, seen.session)
    return seen


def _origin(source: Source, reading: Reading, db: Db) -> ImportRecord | None:
    return imports.get(db, reading.key) or older_imports.adopt(
        db, source.path, reading.key, reading.digests
    )


def _follow_model(writer: Writer, about: About) -> None:
    """A session that has its last reply's model follows a change made in the engine."""
    session = writer.session
    is_inherited = session.engine == about.engine and session.model == session.answered_by
    if is_inherited and session.model and about.model not in (None, session.model):
        session.model = session.answered_by = about.model
        session.window = session.reported_window = None


def _record_import(db: Db, source: Source, reading: Reading, origin: ImportRecord) -> None:
    staging.confirm(db)
    charges.add(db, reading.charges, origin.session)
    imports.save(db, origin)
    imports.note_file(db, source.path, source.stamp, origin.key)
