"""A session's engine, which is kept, brought in line with the store, or replaced."""

from collections.abc import Callable
from contextlib import suppress
from typing import Protocol, TypeVar

import trio
from msgspec.structs import replace

from omni_daemon.engines import events as heard
from omni_daemon.engines.base import Emit, Environment
from omni_daemon.engines.scratch import Scratch
from omni_daemon.runtime.jobs import SessionJobs
from omni_daemon.runtime.pool.process import EngineProcess, EngineState, Purpose
from omni_daemon.runtime.resources import Resources
from omni_daemon.runtime.running_turn import RunningTurn
from omni_daemon.runtime.spec import EngineSpec
from omni_daemon.store import chain, jobs, turns, windows
from omni_daemon.store.chain import Head
from omni_daemon.store.writer import Writer
from omni_daemon.system.errors import contained
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message
from omni_protocol.views import Menu

T = TypeVar("T")


class _Session(Protocol):
    """`LiveSession` is the one class that is this, and explains each member."""

    id: str
    env: Environment | None

    @property
    def turn(self) -> RunningTurn | None: ...

    @property
    def has_unfinished_turn(self) -> bool: ...

    def spec(self, env: Environment) -> EngineSpec: ...

    async def update(self, operation: Callable[[Writer], T]) -> T: ...


class SessionEngine:
    def __init__(
        self, resources: Resources, session: _Session, jobs: SessionJobs, hear: Emit
    ) -> None:
        self.process: EngineProcess | None = None
        """The one that takes the turns. `jobs` has those that are kept only for their jobs."""
        self._resources, self._session, self._jobs, self._hear = resources, session, jobs, hear
        self._changing = trio.StrictFIFOLock()

    @property
    def state(self) -> EngineState:
        return self.process.state if self.process else EngineState.GONE

    async def menu(self, spec: EngineSpec) -> Menu | None:
        """Asks its own engine, if that is running and is like the one for `spec`."""
        engine = self.process
        if engine and engine.is_loaded:
            own, wanted = engine.spec.launch, spec.launch
            if (own.name, own.cwd) == (wanted.name, wanted.cwd):
                return await engine.menu()
        return None

    @property
    def _all(self) -> list[EngineProcess]:
        return list(dict.fromkeys(filter(None, [self.process, *self._jobs.hosts])))

    @property
    def scratch_folders(self) -> list[Scratch]:
        return [engine.scratch for engine in self._all if engine.scratch]

    @property
    def is_gone(self) -> bool:
        """Whether it has no process left, not even one that is kept for its jobs."""
        return all(engine.state is EngineState.GONE for engine in self._all)

    def owns(self, engine: object) -> bool:
        return engine in self._all

    def hook_texts(self) -> list[str]:
        """Returns what hooks gave the model, if the next turn will find the same engine."""
        engine = self.process
        if engine and engine.can_serve(self._session.spec(engine.spec.launch.env), engine.history):
            return engine.hook_texts
        return []

    async def ready_for(
        self, env: Environment, history: Head, prompt: Message | None
    ) -> EngineProcess:
        """Returns an engine that remembers exactly `history`, and has room for the prompt.

        It keeps the present engine if that can be brought in line. If not, it replaces it, with a
        spare if one was prepared. With no prompt, the present engine began the turn.
        """
        if prompt is None:
            assert self.process
            return self.process
        spec = self._session.spec(env)
        spec.require_trust()  # A turn may have brought hooks since this one was accepted.
        async with self._changing:
            engine = await self._loaded(spec, history, prompt)
            if learned := await self._with_new_window(engine, spec):
                engine = await self._loaded(learned, engine.history, prompt)
                engine.knows_its_window = True
            return engine

    async def _with_new_window(self, engine: EngineProcess, spec: EngineSpec) -> EngineSpec | None:
        """Asks the engine for its window. If that is news, it stores it and returns a new spec."""
        session = self._resources.record(self._session.id).session
        asked_for = session.engine, session.model
        if (window := await engine.window()) is None or window == spec.reported:
            return None

        def store(writer: Writer) -> None:
            # The settings may have changed while the engine was being asked.
            if (writer.session.engine, writer.session.model) == asked_for:
                windows.remember(writer.db, writer.session, window)

        await self._session.update(store)
        return replace(spec, reported=window)

    async def _loaded(self, spec: EngineSpec, history: Head, prompt: Message) -> EngineProcess:
        pool = self._resources.pool
        if not (engine := await self._aligned(spec, history, prompt)):
            await self._jobs.end_timers_unless_for(spec.adapter.kind)
            if not self._jobs.paused:  # A spare was loaded without them.
                self.process = pool.claim(
                    spec, Purpose("next turn", self._session.id), history, self._hear
                )
                engine = await self._aligned(spec, history, prompt)
        # That may have cost a job, which the model must know in this turn.
        if jobs.has_untold(self._resources.database.reader, self._session.id):
            history = await self._session.update(lambda writer: turns.tell_before(writer, prompt))
            engine = await self._aligned(spec, history, prompt)
        if engine:
            return engine
        if pool.is_all_busy:
            await self._hear(heard.Activity("waiting for a free engine (max_engines)"))
        return await self._start(spec, history, prompt)

    async def _start(
        self, spec: EngineSpec, history: Head, prompt: Message | None = None
    ) -> EngineProcess:
        engine = self.process = await self._resources.pool.start(spec, self._hear)
        self._jobs.give_timers(engine)
        await self._resources.pool.load(engine, history, prompt)
        return engine

    async def _aligned(
        self, spec: EngineSpec, history: Head, prompt: Message
    ) -> EngineProcess | None:
        """Returns the present engine, ready for the prompt, or else lets it go."""
        if (engine := self.process) and not engine.is_closing:
            engine.work()
            await engine.ready()
            if await self._resources.pool.align(engine, spec, history, prompt):
                return engine
        await self._let_go()
        return None

    async def align_ahead(self) -> None:
        """Gets ready for the next turn after a change, so that the send does not wait for that."""
        resources = self._resources
        async with self._changing:
            if self._session.has_unfinished_turn:
                return  # A turn brings the engine in line by itself.
            if (engine := self.process) is None or self._session.env is None:
                return
            with suppress(OmniError):  # The next turn reports whatever is wrong with the settings.
                record, spec = (
                    resources.record(self._session.id),
                    self._session.spec(self._session.env),
                )
                history = chain.context_key(resources.database.reader, record.head)
                is_wanted = engine.jobs or not record.archived
                may_go_on = is_wanted and engine.is_loaded and not spec.untrusted()
                has_new_model = engine.spec.launch.model != spec.launch.model
                if may_go_on and await resources.pool.align(engine, spec, history):
                    if (
                        has_new_model
                        and self._session.spec(self._session.env).launch == spec.launch
                    ):
                        await self._with_new_window(engine, spec)
                    return
            self.process = None
            if not engine.has_background_work:
                engine.release()
            if not self._session.turn:
                self.prepare()
            await self._jobs.retire(engine)
            with suppress(OmniError):
                await self._resume_timers(self._session.spec(self._session.env))

    async def _resume_timers(self, spec: EngineSpec) -> None:
        """Starts an engine for the timers that a change has paused, since no turn may follow."""
        resources = self._resources
        await self._jobs.end_timers_unless_for(spec.adapter.kind)
        record = resources.record(self._session.id)
        if self._jobs.paused and not (record.in_turn or record.lent or resources.stopping.is_set()):
            history = chain.context_key(resources.database.reader, record.head)
            engine = await self._start(spec, history)
            await engine.ready()
            if not self._session.turn:
                resources.pool.rest(engine)

    def prepare(self) -> None:
        """Starts a spare for the next turn, unless the present engine is still running."""
        resources = self._resources
        has_engine = self.process and not self.process.is_closing
        if has_engine or self._session.env is None or resources.stopping.is_set():
            return
        # The next turn reports whatever is wrong with the settings.
        with contained("Preparing an engine"), suppress(OmniError):
            has_timers = any(job.timer for job in (*self._jobs.running, *self._jobs.paused))
            if not ((record := resources.record(self._session.id)).archived or has_timers):
                history = chain.context_key(resources.database.reader, record.head)
                resources.pool.prepare(
                    self._session.spec(self._session.env),
                    Purpose("next turn", self._session.id),
                    history,
                )

    async def stop(self, unless_loaded: bool = False) -> None:
        """Ends the engine's processes. The session still counts as in use, so it gets a spare."""
        if self.process and not (unless_loaded and self.process.is_loaded):
            await self.process.close()

    async def release(self) -> None:
        """Gives up the engine. Its jobs go on."""
        async with self._changing:
            await self._let_go()

    async def _let_go(self) -> None:
        if engine := self.process:
            self.process = None
            with trio.CancelScope(shield=True):
                await self._jobs.retire(engine)

    async def close(self) -> None:
        """Ends every process of the session."""
        engines, self.process = self._all, None
        self._jobs.hosts.clear()
        for engine in engines:
            await engine.close()

    def claim_fork_spare(self, env: Environment, history: Head) -> None:
        """It is claimed at once, because it is released when the client that prepared it leaves."""
        with contained("Claiming an engine"), suppress(OmniError):
            if parent := self._resources.record(self._session.id).session.parent:
                purpose = Purpose("fork", parent.session)
                pool = self._resources.pool
                self.process = pool.claim(self._session.spec(env), purpose, history, self._hear)
