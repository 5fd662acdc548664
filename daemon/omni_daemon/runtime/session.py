"""A session that is in use: its running turn, its engine, and what is held only in memory."""

import math
from collections.abc import Callable, Collection
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from typing import TypeVar

import trio

from omni_daemon.engines import events as heard
from omni_daemon.engines.base import Environment
from omni_daemon.runtime.background_calls import BackgroundCalls
from omni_daemon.runtime.jobs import SessionJobs
from omni_daemon.runtime.live_work import Report, SessionWork
from omni_daemon.runtime.pool.process import EngineProcess
from omni_daemon.runtime.resources import Resources
from omni_daemon.runtime.running_turn import RunningTurn
from omni_daemon.runtime.session_engine import SessionEngine
from omni_daemon.runtime.slims import own_servers
from omni_daemon.runtime.spec import EngineSpec, spec_for
from omni_daemon.runtime.turn.shell import ShellTurn
from omni_daemon.runtime.turn.turn import Turn
from omni_daemon.store import chain, charges, jobs, modes, turns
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
from omni_protocol.messages import Note
from omni_protocol.settings import McpServer, Permissions
from omni_protocol.views import Job

T = TypeVar("T")

_RETRY_SECONDS = 1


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
        self.work = SessionWork(resources, session_id, lambda: self.jobs)
        self._jobs = SessionJobs(
            resources.nursery,
            self.update,
            paused=lambda: jobs.paused(resources.database.reader, self.id),
            mode=lambda: resources.record(self.id).session.permissions,
            show=self.work.hear,
        )
        self.engine = SessionEngine(resources, self, self._jobs, self._hear)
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
    def has_unfinished_turn(self) -> bool:
        return self._turn is not None and not self._turn.has_finished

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

    @property
    def is_unused(self) -> bool:
        """Whether it holds nothing that the session's next sender will not bring again."""
        is_in_use = self._turn or self._senders or self._timers or self.mcp_servers
        return self.engine.is_gone and not is_in_use

    def spec(self, env: Environment) -> EngineSpec:
        """Returns what its engine would be started with now."""
        config, record = self._resources.config.last_good(), self._resources.record(self.id)
        servers = (*self.mcp_servers, *own_servers(self._resources.database.reader, record.head))
        spec = spec_for(config, record.session, record.system, env, servers)
        return spec.of_family(record.family)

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
                case EngineInSync() if self.engine.process:
                    self.engine.process.remembers(effect.history)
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
        elif is_out_of_sync and self.engine.process:
            self._resources.nursery.start_soon(self.engine.align_ahead)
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
        if start.prompt and not (command or self.engine.process):
            self.engine.claim_fork_spare(self.env, start.history)

    async def _run(self, turn: Turn | ShellTurn) -> None:
        try:
            await turn.run()
        finally:
            for key in _known_as(turn):
                self._stop_timer(key)  # A retry has the same prompt, and no part in this limit.
            if self._turn is turn:
                self._turn = None
                self.work.end_turn()
                if self.engine.process:
                    self._resources.pool.rest(self.engine.process)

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

    # What its engine reports

    async def _hear(self, event: heard.Event) -> None:
        """Passes an engine's event to the turn that it belongs to."""
        if isinstance(event, heard.Jobs):
            if not (event.running or self._turn):
                self._background_calls.forget()
            if engine := self.engine.process:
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
        elif isinstance(event, heard.Began) and self.engine.process:
            await self._begin_unprompted(self.engine.process)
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
            if not (self.engine.process and modes.is_news(session, is_on)):
                return
            # An engine that has not yet heard of the user's last choice speaks of the past.
            launch = self.engine.process.spec.launch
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
