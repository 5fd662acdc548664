"""A session that is in use: its running turn, its engine, and what is held only in memory."""

import math
from collections.abc import Callable, Collection
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from typing import Protocol, TypeVar

import trio
from msgspec.structs import replace

from omni_daemon.engines import events as heard
from omni_daemon.engines.base import Environment
from omni_daemon.engines.scratch import Scratch
from omni_daemon.runtime.background_calls import BackgroundCalls
from omni_daemon.runtime.jobs import SessionJobs
from omni_daemon.runtime.live_work import Report, SessionWork
from omni_daemon.runtime.pool.process import EngineProcess, EngineState, Purpose
from omni_daemon.runtime.resources import Resources
from omni_daemon.runtime.slims import own_servers
from omni_daemon.runtime.spec import EngineSpec, spec_for
from omni_daemon.runtime.turn.shell import ShellTurn
from omni_daemon.runtime.turn.turn import Turn
from omni_daemon.store import chain, charges, jobs, modes, turns, windows
from omni_daemon.store.chain import Head
from omni_daemon.store.effects import (
    Effect,
    EndWait,
    EngineInSync,
    EngineOutOfSync,
    LimitTime,
    MovedToEngine,
    RunCommand,
    StartTurn,
    UseEnvironment,
)
from omni_daemon.store.writer import Writer
from omni_daemon.system.errors import contained
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message, Note
from omni_protocol.settings import Answer, McpServer, Permissions
from omni_protocol.views import InboxItem, Job, Menu, Outcome

T = TypeVar("T")

_RETRY_SECONDS = 1


class RunningTurn(Protocol):
    """What features may know of a turn, and do to it."""

    id: str

    @property
    def prompt_id(self) -> str | None: ...

    @property
    def streaming(self) -> tuple[str, str]:
        """The thinking and the text of the reply that is not yet a message."""

    @property
    def requests(self) -> list[InboxItem]:
        """The permission requests and questions that it waits on."""

    async def decide(self, item_id: str, answer: Answer) -> None: ...

    async def first_snapshot(self) -> str | None:
        """Waits for the snapshot of the files from before its prompt."""

    def offer_steers(self) -> None:
        """Has it look for new steers in the queue, and returns at once."""

    def holding_back(self, message_ids: Collection[str]) -> AbstractAsyncContextManager[None]:
        """Keeps these queued messages from the engine while they are changed.

        It raises `OmniError` if the engine has taken one.
        """

    async def change_mode(self) -> bool:
        """Puts the engine in the session's mode. False says that this waits for the next step."""

    def interrupt(self, note: str) -> None:
        """Asks it to stop, and returns at once."""

    async def wait(self) -> Outcome | None:
        """Returns how it ended, or None if the store could not take that."""


def _known_as(turn: Turn | ShellTurn) -> set[str]:
    """Returns the ids under which a time limit may have been set for a turn."""
    return {turn.prompt_id or turn.id, *turn.steers}


class LiveSession:
    def __init__(self, resources: Resources, session_id: str) -> None:
        self.id = session_id
        self.env: Environment | None = None
        """The last sender's environment."""
        self.mcp_servers: tuple[McpServer, ...] = ()
        self.last_used = trio.current_time()
        self._resources = resources
        self._turn: Turn | ShellTurn | None = None
        self._engine: EngineProcess | None = None
        self._changing_engine = trio.StrictFIFOLock()
        self.work = SessionWork(resources, session_id, lambda: self.jobs)
        self._jobs = SessionJobs(
            resources.nursery,
            self.update,
            paused=lambda: jobs.paused(resources.database.reader, self.id),
            mode=lambda: resources.record(self.id).session.permissions,
            show=self.work.hear,
        )
        self._background_calls = BackgroundCalls(resources, session_id)
        self._senders: dict[str, Environment] = {}
        """By message id, the environment that each queued message will run in."""
        self._timers: dict[str, trio.CancelScope] = {}
        """By message id, the timer of each message that has a time limit."""

    # What features may ask

    @property
    def turn(self) -> RunningTurn | None:
        return self._turn

    @property
    def engine_state(self) -> EngineState:
        return self._engine.state if self._engine else EngineState.GONE

    @property
    def has_background_work(self) -> bool:
        return bool(self._jobs.running)

    @property
    def jobs(self) -> list[Job]:
        return self._jobs.running

    @property
    def paused_timers(self) -> list[Job]:
        return self._jobs.paused

    async def stop_job(self, job_id: str) -> None:
        await self._jobs.stop(job_id)

    async def stop_jobs(self) -> None:
        await self._jobs.stop_all()

    async def job_output(self, job_id: str) -> str:
        return await self._jobs.output(job_id)

    def holding_back(self, message_ids: Collection[str]) -> AbstractAsyncContextManager[None]:
        """As `RunningTurn.holding_back`, with or without a turn."""
        return self._turn.holding_back(message_ids) if self._turn else nullcontext()

    async def menu(self, spec: EngineSpec) -> Menu | None:
        """Asks its own engine, if that is running and is like the one for `spec`."""
        engine = self._engine
        if engine and engine.is_loaded:
            own, wanted = engine.spec.launch, spec.launch
            if (own.name, own.cwd) == (wanted.name, wanted.cwd):
                return await engine.menu()
        return None

    @property
    def _engines(self) -> list[EngineProcess]:
        return list(dict.fromkeys(filter(None, [self._engine, *self._jobs.hosts])))

    @property
    def scratch_folders(self) -> list[Scratch]:
        return [engine.scratch for engine in self._engines if engine.scratch]

    @property
    def is_unused(self) -> bool:
        """Whether it holds nothing that the session's next sender will not bring again."""
        has_engine = any(engine.state is not EngineState.GONE for engine in self._engines)
        return not (self._turn or has_engine or self._senders or self._timers or self.mcp_servers)

    def owns(self, engine: object) -> bool:
        return engine in self._engines

    def spec(self, env: Environment) -> EngineSpec:
        """Returns what its engine would be started with now."""
        config, record = self._resources.config.last_good(), self._resources.record(self.id)
        servers = (*self.mcp_servers, *own_servers(self._resources.database.reader, record.head))
        spec = spec_for(config, record.session, record.system, env, servers)
        return spec.of_family(record.family)

    def hook_texts(self) -> list[str]:
        """Returns what hooks gave the model, if the next turn will find the same engine."""
        engine = self._engine
        if engine and engine.can_serve(self.spec(engine.spec.launch.env), engine.history):
            return engine.hook_texts
        return []

    async def interrupt(self, note: str = "Interrupted.", turn_id: str | None = None) -> bool:
        """Stops the turn with that id, or else whatever runs. Returns whether it stopped one."""
        was_running = False
        # A turn that was just finishing may have started the next one.
        while (turn := self._turn) and not turn.has_finished and turn_id in (None, turn.id):
            was_running = True
            turn.interrupt(note)
            outcome = await turn.wait()
            if not outcome or outcome.status != "idle":
                break
        return was_running

    # Transactions and their effects

    async def update(self, operation: Callable[[Writer], T]) -> T:
        result, effects = await self._resources.transactions.commit(
            lambda transaction: operation(transaction.open(self.id))
        )
        self.apply(effects[self.id])
        return result

    async def update_when_possible(self, operation: Callable[[Writer], T]) -> T:
        """Retries a change that must happen and has failed once, as on a full disk."""
        while True:
            await trio.sleep(_RETRY_SECONDS)
            with suppress(OmniError):
                return await self.update(operation)

    def apply(self, effects: list[Effect]) -> None:
        """Acts on a transaction that has committed. This is the only place that starts a turn."""
        self.last_used = trio.current_time()
        start, command, is_out_of_sync = None, None, False
        for effect in effects:
            match effect:
                case UseEnvironment():
                    self._senders[effect.message_id] = effect.env
                case LimitTime():
                    self._start_timer(effect)
                case EndWait() if isinstance(self._turn, Turn):
                    self.env = self.env if effect.env is None else effect.env
                    self._turn.end_wait(effect.env)
                case EngineInSync() if self._engine:
                    self._engine.remembers(effect.history)
                case EngineOutOfSync():
                    is_out_of_sync = True
                case StartTurn():
                    start = effect
                case RunCommand():
                    command = effect
                case MovedToEngine():
                    self.work.forget()
        self.work.publish()  # The jobs may have changed.
        self._jobs.follow_mode()
        if start:
            self._start_turn(start, command)  # The turn brings the engine in line by itself.
        elif is_out_of_sync and self._engine:
            self._resources.nursery.start_soon(self._align_ahead)
        if self._senders:
            with contained("Reading a queue"):
                if not self._resources.record(self.id).session.queued:
                    self._senders.clear()

    # Turns

    def _start_turn(self, start: StartTurn, command: RunCommand | None) -> None:
        if start.prompt:
            self.env = self._senders.pop(start.prompt.id, self.env)
        assert self.env is not None, "a message with no environment is held in the queue"
        if command:
            self._turn = ShellTurn(self._resources, self, start, command, self.env)
        else:
            self._turn = Turn(self._resources, self, start, self.env)
        self.work.begin_turn()
        self._background_calls.begin_turn()
        self._resources.nursery.start_soon(self._run, self._turn)
        if start.prompt and not (command or self._engine):
            self._claim_fork_spare(self.env, start.history)

    async def _run(self, turn: Turn | ShellTurn) -> None:
        try:
            await turn.run()
        finally:
            for key in _known_as(turn):
                self._stop_timer(key)  # A retry has the same prompt, and no part in this limit.
            if self._turn is turn:
                self._turn = None
                self.work.end_turn()
                if self._engine:
                    self._resources.pool.rest(self._engine)

    @property
    def deadline(self) -> float:
        """When a time limit stops the running turn, by trio's clock."""
        keys = self._timers.keys() & _known_as(self._turn) if self._turn else set()
        return min((self._timers[key].deadline for key in keys), default=math.inf)

    def _stop_timer(self, message_id: str) -> None:
        if timer := self._timers.pop(message_id, None):
            timer.cancel()

    def _start_timer(self, limit: LimitTime) -> None:
        self._stop_timer(limit.message_id)
        timer = trio.CancelScope(deadline=trio.current_time() + limit.seconds)
        self._timers[limit.message_id] = timer
        self._resources.nursery.start_soon(self._time_out, limit, timer)

    async def _time_out(self, limit: LimitTime, timer: trio.CancelScope) -> None:
        with timer:
            await trio.sleep_forever()
        if self._timers.get(limit.message_id) is not timer:
            return
        del self._timers[limit.message_id]
        is_taken = False
        try:
            async with self.holding_back([limit.message_id]):
                await self.update(lambda writer: turns.hold_one(writer, limit.message_id))
        except OmniError as error:  # The engine has taken a steer, or the session was removed.
            is_taken = error.problem.kind == "conflict"
        turn = self._turn
        if turn and (is_taken or limit.message_id in _known_as(turn)):
            turn.interrupt(f"Stopped: its time limit of {limit.seconds:g} s had passed.")

    # The engine

    async def engine_for(
        self, env: Environment, history: Head, prompt: Message | None
    ) -> EngineProcess:
        """Returns an engine that remembers exactly `history`, and has room for the prompt.

        It keeps the present engine if that can be brought in line. If not, it replaces it, with a
        spare if one was prepared. With no prompt, the present engine began the turn.
        """
        if prompt is None:
            assert self._engine
            return self._engine
        spec = self.spec(env)
        spec.require_trust()  # A turn may have brought hooks since this one was accepted.
        async with self._changing_engine:
            engine = await self._loaded(spec, history, prompt)
            if learned := await self._with_new_window(engine, spec):
                engine = await self._loaded(learned, engine.history, prompt)
                engine.knows_its_window = True
            return engine

    async def _with_new_window(self, engine: EngineProcess, spec: EngineSpec) -> EngineSpec | None:
        """Asks the engine for its window. If that is news, it stores it and returns a new spec."""
        session = self._resources.record(self.id).session
        asked_for = session.engine, session.model
        if (window := await engine.window()) is None or window == spec.reported:
            return None

        def store(writer: Writer) -> None:
            # The settings may have changed while the engine was being asked.
            if (writer.session.engine, writer.session.model) == asked_for:
                windows.remember(writer.db, writer.session, window)

        await self.update(store)
        return replace(spec, reported=window)

    async def _loaded(self, spec: EngineSpec, history: Head, prompt: Message) -> EngineProcess:
        pool = self._resources.pool
        if not (engine := await self._aligned(spec, history, prompt)):
            await self._jobs.end_timers_unless_for(spec.adapter.kind)
            if not self._jobs.paused:  # A spare was loaded without them.
                self._engine = pool.claim(spec, Purpose("next turn", self.id), history, self._hear)
                engine = await self._aligned(spec, history, prompt)
        # That may have cost a job, which the model must know in this turn.
        if jobs.has_untold(self._resources.database.reader, self.id):
            history = await self.update(lambda writer: turns.tell_before(writer, prompt))
            engine = await self._aligned(spec, history, prompt)
        if engine:
            return engine
        if pool.is_all_busy:
            await self._hear(heard.Activity("waiting for a free engine (max_engines)"))
        return await self._start_engine(spec, history, prompt)

    async def _start_engine(
        self, spec: EngineSpec, history: Head, prompt: Message | None = None
    ) -> EngineProcess:
        engine = self._engine = await self._resources.pool.start(spec, self._hear)
        self._jobs.give_timers(engine)
        await self._resources.pool.load(engine, history, prompt)
        return engine

    async def _aligned(
        self, spec: EngineSpec, history: Head, prompt: Message
    ) -> EngineProcess | None:
        """Returns the present engine, ready for the prompt, or else lets it go."""
        if (engine := self._engine) and not engine.is_closing:
            engine.work()
            await engine.ready()
            if await self._resources.pool.align(engine, spec, history, prompt):
                return engine
        await self._let_engine_go()
        return None

    async def _align_ahead(self) -> None:
        """Gets ready for the next turn after a change, so that the send does not wait for that."""
        resources = self._resources
        async with self._changing_engine:
            if self._turn and not self._turn.has_finished:
                return  # A turn brings the engine in line by itself.
            if (engine := self._engine) is None or self.env is None:
                return
            with suppress(OmniError):  # The next turn reports whatever is wrong with the settings.
                record, spec = resources.record(self.id), self.spec(self.env)
                history = chain.context_key(resources.database.reader, record.head)
                is_wanted = engine.jobs or not record.archived
                may_go_on = is_wanted and engine.is_loaded and not spec.untrusted()
                has_new_model = engine.spec.launch.model != spec.launch.model
                if may_go_on and await resources.pool.align(engine, spec, history):
                    if has_new_model and self.spec(self.env).launch == spec.launch:
                        await self._with_new_window(engine, spec)
                    return
            self._engine = None
            if not engine.has_background_work:
                engine.release()
            if not self._turn:
                self.prepare_engine()
            await self._jobs.retire(engine)
            with suppress(OmniError):
                await self._resume_timers(self.spec(self.env))

    async def _resume_timers(self, spec: EngineSpec) -> None:
        """Starts an engine for the timers that a change has paused, since no turn may follow."""
        resources = self._resources
        await self._jobs.end_timers_unless_for(spec.adapter.kind)
        record = resources.record(self.id)
        if self._jobs.paused and not (record.in_turn or record.lent or resources.stopping.is_set()):
            history = chain.context_key(resources.database.reader, record.head)
            engine = await self._start_engine(spec, history)
            await engine.ready()
            if not self._turn:
                resources.pool.rest(engine)

    def prepare_engine(self) -> None:
        """Starts a spare for the next turn, unless the present engine is still running."""
        resources = self._resources
        has_engine = self._engine and not self._engine.is_closing
        if has_engine or self.env is None or resources.stopping.is_set():
            return
        # The next turn reports whatever is wrong with the settings.
        with contained("Preparing an engine"), suppress(OmniError):
            has_timers = any(job.timer for job in (*self.jobs, *self.paused_timers))
            if not ((record := resources.record(self.id)).archived or has_timers):
                history = chain.context_key(resources.database.reader, record.head)
                resources.pool.prepare(self.spec(self.env), Purpose("next turn", self.id), history)

    async def stop_engine(self, unless_loaded: bool = False) -> None:
        """Ends the engine's processes. The session still counts as in use, so it gets a spare."""
        if self._engine and not (unless_loaded and self._engine.is_loaded):
            await self._engine.close()

    async def release_engine(self) -> None:
        """Gives up the engine. Its jobs go on."""
        async with self._changing_engine:
            await self._let_engine_go()

    async def _let_engine_go(self) -> None:
        if engine := self._engine:
            self._engine = None
            with trio.CancelScope(shield=True):
                await self._jobs.retire(engine)

    async def close(self) -> None:
        """Ends every process of the session."""
        engines, self._engine = self._engines, None
        self._jobs.hosts.clear()
        for engine in engines:
            await engine.close()

    def _claim_fork_spare(self, env: Environment, history: Head) -> None:
        """It is claimed at once, because it is released when the client that prepared it leaves."""
        with contained("Claiming an engine"), suppress(OmniError):
            if parent := self._resources.record(self.id).session.parent:
                purpose = Purpose("fork", parent.session)
                pool = self._resources.pool
                self._engine = pool.claim(self.spec(env), purpose, history, self._hear)

    async def _hear(self, event: heard.Event) -> None:
        """Passes an engine's event to the turn that it belongs to."""
        if isinstance(event, heard.Jobs):
            if not (event.running or self._turn):
                self._background_calls.forget()
            if engine := self._engine:
                if not self._turn:
                    self._resources.pool.rest(engine)
                await self._jobs.changed(engine)
            return
        if isinstance(event, heard.Renewed):
            await self._jobs.tell_out_of_reach(event.out_of_reach)
            return
        if isinstance(event, Report):
            await self.work.hear(event)
            return
        if isinstance(event, heard.Planning):
            await self._follow_planning(event.is_on)
            return
        if isinstance(event, heard.OwnMode):
            await self._show_own_mode(event.permissions)
            return
        if self._turn and self._turn.has_last_event:
            await self._turn.wait()
        if isinstance(event, heard.ToolStarting | heard.ToolEnded):
            await self._background_calls.hear(event, self.env, in_turn=bool(self._turn))
        if self._turn:
            await self._turn.hear(event)
        elif isinstance(event, heard.Noted):
            await self.update(lambda writer: writer.append(Note("engine", event.text)))
        elif isinstance(event, heard.Used):  # A sub-agent works on between turns.
            await self._charge(event)
        elif isinstance(event, heard.Began) and self._engine:
            await self._begin_unprompted(self._engine)
            if turn := self._turn:
                await turn.hear(event)

    async def _charge(self, used: heard.Used) -> None:
        def store(writer: Writer) -> None:
            writer.session.usage += used.usage
            charges.add_to_session(writer.db, used.to_store, writer.session)

        with contained("Storing what a sub-agent used"):
            await self.update(store)

    async def _follow_planning(self, is_on: bool) -> None:
        with contained("Storing a session's mode"):
            session = self._resources.record(self.id).session
            if not (self._engine and modes.is_news(session, is_on)):
                return
            # An engine that has not yet heard of the user's last choice speaks of the past.
            launch = self._engine.spec.launch
            is_behind = launch.resumes_planning and not modes.resumes_planning(session)
            if not (is_on and (is_behind or launch.permissions == "plan")):
                await self.update(lambda writer: modes.follow_model(writer, is_on))

    async def _show_own_mode(self, mode: Permissions | None) -> None:
        with contained("Storing a session's mode"):
            if self._resources.record(self.id).session.own_mode != mode:
                await self.update(lambda writer: modes.set_own(writer, mode))

    async def _begin_unprompted(self, engine: EngineProcess) -> None:
        def begin(writer: Writer) -> None:
            if writer.record.in_turn or writer.record.lent:
                return
            if engine.history == chain.context_key(writer.db, writer.record.head):
                turns.start_unprompted(writer)
            else:
                writer.effects.append(EngineOutOfSync())

        engine.work()
        await self.update(begin)
        if not self._turn:
            self._resources.pool.rest(engine)
