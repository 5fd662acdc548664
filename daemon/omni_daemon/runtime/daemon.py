"""The daemon's state, as features see it."""

from collections import deque
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import trio
from msgspec import Struct

from omni_daemon.engines.base import Environment
from omni_daemon.engines.events import Used
from omni_daemon.engines.scratch import Scratch
from omni_daemon.history.context import ChainEntry
from omni_daemon.runtime import aside
from omni_daemon.runtime.checkpoints import Checkpoints
from omni_daemon.runtime.hub import Hub, Listener
from omni_daemon.runtime.indexer import Indexer
from omni_daemon.runtime.memory import Trimmer
from omni_daemon.runtime.menus import Menus
from omni_daemon.runtime.pool.pool import Pool
from omni_daemon.runtime.pool.process import Purpose
from omni_daemon.runtime.resources import Resources
from omni_daemon.runtime.running_turn import RunningTurn
from omni_daemon.runtime.session import LiveSession
from omni_daemon.runtime.snapshots import Snapshots
from omni_daemon.runtime.spec import EngineSpec
from omni_daemon.runtime.transactions import Transactions
from omni_daemon.store import charges, sessions, turns
from omni_daemon.store.chain import Head
from omni_daemon.store.database import Database
from omni_daemon.store.effects import Effect, Forked, UseEnvironment
from omni_daemon.store.sessions import StoredSession
from omni_daemon.store.writer import Transaction, Writer
from omni_daemon.system.config import ConfigFile
from omni_daemon.system.errors import TolerantNursery, contained
from omni_protocol.errors import Problem
from omni_protocol.messages import Note
from omni_protocol.views import LiveWork, Menu

T = TypeVar("T")

_STOP_SECONDS = 10
# How many sessions keep their last sender's environment in memory after their engine has gone.
_MOST_LIVE_SESSIONS = 1000


class HttpStatus(Struct, frozen=True, kw_only=True):
    url: str | None = None
    token_file: str | None = None
    problem: Problem | None = None


class Daemon:
    def __init__(self, nursery: trio.Nursery, config: ConfigFile, database: Database) -> None:
        self.nursery = TolerantNursery(nursery)
        self.config = config
        self.database = database
        self.folder = Path(database.path).parent
        self.scratch_root = self.folder / "engines"
        self.hub = Hub()
        self.trimmer = Trimmer(nursery, database, lambda: bool(self.turns))
        self.indexer = Indexer(nursery, database, self.trimmer)
        self.snapshots = Snapshots(nursery, database, self.folder)
        self.stopping = trio.Event()
        self.http = HttpStatus()
        self.changes_under_way = 0
        """How many requests that change something are being answered."""
        self.deciding: set[str] = set()
        """The ids of the approvals that are being carried out or denied."""
        self.write_backs: dict[str, Callable[[], Awaitable[str | None]]] = {}
        """By session id, a function that waits until the session's reply is in its chat file."""
        self.import_lock = trio.StrictFIFOLock()
        """It is held from the reading of a conversation's file until that is in the store."""
        self.backup_lock = trio.StrictFIFOLock()
        """Two backups of the same name would share one unfinished file."""
        self._transactions = Transactions(database, self.hub, self.indexer)
        self.commit_lock = self._transactions.lock
        """While it is held, the store does not change and all its events are out."""
        self._pool = Pool(nursery, config, database, self.scratch_root)
        self._resources = Resources(
            nursery=self.nursery,
            config=config,
            database=database,
            transactions=self._transactions,
            checkpoints=Checkpoints(self.nursery, database, self.commit_lock),
            hub=self.hub,
            pool=self._pool,
            snapshots=self.snapshots,
            stopping=self.stopping,
        )
        self._menus = Menus(self._pool)
        self._sessions: dict[str, LiveSession] = {}
        self._recent_envs: deque[Environment] = deque(maxlen=8)

    # The store

    def record(self, session_id: str) -> StoredSession:
        return self._resources.record(session_id)

    async def transact(
        self, operation: Callable[[Transaction], T], follower: Listener | None = None
    ) -> T:
        """Commits `operation`, publishes its events, and hands its effects to their sessions."""
        result, effects = await self._transactions.commit(operation, follower)
        for session_id, of_session in effects.items():
            self._apply(session_id, of_session)
        return result

    async def update(self, session_id: str, operation: Callable[[Writer], T]) -> T:
        """As `transact`, for a change to one session."""
        return await self.transact(lambda transaction: operation(transaction.open(session_id)))

    def _apply(self, session_id: str, effects: list[Effect]) -> None:
        for effect in effects:
            if isinstance(effect, Forked) and (source := self._sessions.get(effect.source)):
                # A fork's history may call the tools that an editor gave its source.
                self.session(session_id).mcp_servers = source.mcp_servers
        # An import changes thousands of sessions that nobody is using. They do not become live.
        if session_id in self._sessions or any(isinstance(e, UseEnvironment) for e in effects):
            self.session(session_id).apply(effects)

    # Live sessions

    @property
    def live_sessions(self) -> Mapping[str, LiveSession]:
        return self._sessions

    def session(self, session_id: str) -> LiveSession:
        """Makes the session live if it is not. That starts no engine."""
        if session_id not in self._sessions:
            if len(self._sessions) >= _MOST_LIVE_SESSIONS:
                self._evict_least_recently_used()
            self._sessions[session_id] = LiveSession(self._resources, session_id)
        return self._sessions[session_id]

    def _evict_least_recently_used(self) -> None:
        unused = sorted((s.last_used, s.id) for s in self._sessions.values() if s.is_unused)
        for _, session_id in unused[: -(_MOST_LIVE_SESSIONS // 2)]:
            del self._sessions[session_id]
            self.snapshots.named.pop(session_id, None)

    async def forget(self, session_id: str) -> None:
        """Ends every engine that may remember a session which has been removed."""
        if session := self._sessions.pop(session_id, None):
            await session.engine.close()
        await self.close_spares()

    def turn_of(self, session_id: str) -> RunningTurn | None:
        session = self._sessions.get(session_id)
        return session.turn if session else None

    @property
    def turns(self) -> list[RunningTurn]:
        return [session.turn for session in self._sessions.values() if session.turn]

    def intern(self, env: Environment) -> Environment:
        """Returns one copy for all equal environments, since every live session holds one."""
        if env not in self._recent_envs:
            self._recent_envs.append(env)
        return self._recent_envs[self._recent_envs.index(env)]

    # Engines

    @property
    def engine_count(self) -> int:
        return len(self._pool.engines)

    @property
    def is_busy(self) -> bool:
        return bool(self.turns or self._pool.is_working or self.changes_under_way)

    @property
    def scratch_folders(self) -> list[Scratch]:
        """Returns where each running engine keeps its files, spares and asides included."""
        return [engine.scratch for engine in self._pool.engines if engine.scratch]

    async def menu(self, spec: EngineSpec, session_id: str | None) -> Menu | None:
        """Asks the session's engine what it offers, or else one that is started only for that."""
        live = self._sessions.get(session_id or "")
        return (await live.engine.menu(spec) if live else None) or await self._menus.get(spec)

    def work_of(self, session_id: str) -> LiveWork:
        session = self._sessions.get(session_id)
        return session.work.now if session else LiveWork()

    def prepare_fork(self, spec: EngineSpec, source_id: str, history: Head) -> Callable[[], None]:
        """Starts an engine for a fork that is about to be made. The result gives it up again."""
        spec = spec.of_family(self.record(source_id).family)
        spare = self._pool.prepare(spec, Purpose("fork", source_id), history)
        return spare.release_if_spare if spare else lambda: None

    async def ask_aside(
        self,
        spec: EngineSpec,
        links: Sequence[ChainEntry],
        question: str,
        on_text: Callable[[str], None] = lambda text: None,
        payer: str | None = None,
        *,
        on_repair: Callable[[Note], Awaitable[None]],
        may_cut: bool = True,
    ) -> str:
        """Returns a read-only engine's answer. The session `payer` is charged even if it fails."""

        async def charge(used: Sequence[Used]) -> None:
            def add(transaction: Transaction) -> None:
                db, launch = transaction.db, spec.launch
                spent = (each for event in used for each in event.to_store)
                charges.add(db, spent, payer, launch.name, launch.model or "")
                if payer and sessions.by_id_or_name(db, payer):
                    session = transaction.open(payer).session
                    session.usage = sum((event.usage for event in used), session.usage)

            await self.transact(add)

        return await aside.ask(
            self._pool,
            spec,
            links,
            question,
            on_text=on_text,
            on_repair=on_repair,
            charge=charge,
            may_cut=may_cut,
        )

    async def close_spares(self) -> None:
        await self._pool.close_spares()

    async def wait_for_closing_engines(self) -> None:
        for engine in [engine for engine in self._pool.engines if engine.is_closing]:
            await engine.close()

    async def stop_engines(self, session_ids: Collection[str], note: str) -> None:
        """Ends these sessions' turns and engines, and every spare and aside too.

        All of them are told before this first waits, so that none can start another turn.
        """
        turns = [turn for session_id in session_ids if (turn := self.turn_of(session_id))]
        for turn in turns:
            turn.interrupt(note)
        others = [each for each in self._sessions.values() if each.id not in session_ids]
        await self._pool.close(
            [
                engine
                for engine in self._pool.engines
                if not any(s.engine.owns(engine) for s in others)
            ]
        )
        for turn in turns:
            await turn.wait()
        for session_id in self._sessions.keys() & session_ids:
            self._sessions[session_id].work.forget()

    # Starting and stopping

    async def recover(self) -> None:
        """Ends the turns that an earlier daemon left running."""
        for session_id in await self.database.read(sessions.needing_recovery, is_short=True):
            await self._recover(session_id)
        with contained("Tidying the snapshots"):
            await self.snapshots.recover()

    async def _recover(self, session_id: str) -> None:
        """A full disk, or damage to this session, must not keep the others from being read."""
        with contained(f"Recovering session {session_id}"):
            await self.update(session_id, turns.recover)
            return
        self.nursery.start_soon(self.session(session_id).update_when_possible, turns.recover)

    async def shut_down(self) -> None:
        self.stopping.set()
        with trio.move_on_after(_STOP_SECONDS):
            async with trio.open_nursery() as nursery:
                for session in self._sessions.values():
                    nursery.start_soon(session.interrupt, "Stopped: the daemon was shut down.")
            await self._pool.close(list(self._pool.engines))
