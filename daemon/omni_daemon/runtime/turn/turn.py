"""One turn: prompting an engine, as often as that takes, and routing the engine's events."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from functools import partial

import trio

from omni_daemon.engines import events as heard
from omni_daemon.engines.base import Engine, Environment
from omni_daemon.history.context import Context
from omni_daemon.history.expansions import expansions_in, to_send_again
from omni_daemon.runtime.notify import notify
from omni_daemon.runtime.pool.process import EngineProcess
from omni_daemon.runtime.resources import Resources
from omni_daemon.runtime.turn.check import TurnCheck
from omni_daemon.runtime.turn.ending import Ending
from omni_daemon.runtime.turn.fallback import Fallback
from omni_daemon.runtime.turn.files import TurnFiles
from omni_daemon.runtime.turn.owner import Owner
from omni_daemon.runtime.turn.permissions import PermissionRequests
from omni_daemon.runtime.turn.recorder import Recorder
from omni_daemon.runtime.turn.repairing import Repairs
from omni_daemon.runtime.turn.slimming import AutomaticSlims
from omni_daemon.runtime.turn.steering import Steering
from omni_daemon.runtime.watchdog import Watchdog
from omni_daemon.store import chain, steers, turns
from omni_daemon.store.effects import StartTurn
from omni_daemon.store.writer import Writer
from omni_daemon.system.errors import contained, log_failure, problem_of
from omni_protocol import events
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Message, Note, Thinking
from omni_protocol.settings import Answer, Usage, is_stricter
from omni_protocol.views import InboxItem, Outcome

# How long an interrupted engine has to report what it did before it is ended.
_INTERRUPT_SECONDS = 2

_Prepare = Callable[[], Awaitable[None]]


def _is_cut_off(event: heard.Event) -> bool:
    """Whether a pause leaves this out: the start of the next reply, or a mark of the interrupt."""
    if isinstance(event, heard.Said):
        message = event.message
        # An engine remembers finished reasoning, and may have to start anew to forget it.
        has_reasoned = any(isinstance(part, Thinking) and part.signature for part in message.parts)
        return message.role != "tool" and not (message.calls or has_reasoned)
    return isinstance(event, heard.Delta | heard.Asked)


class Turn:
    def __init__(
        self, resources: Resources, session: Owner, start: StartTurn, env: Environment
    ) -> None:
        self.id = start.turn_id
        self.prompt_id = start.prompt.id if start.prompt else None
        """The message that started it. Clients know the turn by this, whatever it sends later."""
        self._resources, self._session, self._env = resources, session, env
        self._prompt, self._history = start.prompt, start.history
        self._recorder = Recorder(resources, session)
        self._repairs = Repairs(resources, session)
        self._slims = AutomaticSlims(resources, session)
        self._permissions = PermissionRequests(resources, session, self._answer)
        self._steering = Steering(resources, session.id)
        self._changing_mode = trio.StrictFIFOLock()
        self._misses_mode = False
        """The engine could not take on the session's mode while it runs."""
        self._is_pausing = False
        """The engine is being stopped, to go on with a steer, in a new mode or after a slim."""
        self.steers: set[str] = set()
        """The ids of the steers that have joined it."""
        self._files = TurnFiles(resources, session.id, start, env)
        self._check = TurnCheck(resources, session.id, env)
        self._fallback = Fallback(resources, session, self._files, self._notify)
        self._watchdog = Watchdog(is_asking=lambda: bool(self.requests))
        self._stop_note: str | None = None
        self._replay_goes_on = False
        self._told: list[Note] = []
        self._process: EngineProcess | None = None
        """The engine, once the turn has reached it."""
        self._ended: heard.Ended | None = None
        self._outcome: Outcome | None = None
        self._prompted, self._finished = trio.Event(), trio.Event()
        self._engine: Engine | None = None
        self._nursery: trio.Nursery | None = None
        self._scope = trio.CancelScope()

    async def run(self) -> None:
        await self._attempt(self._begin)
        while (prepare := await self._way_on()) and not self._stop_note:
            self._ended, self._process, self._scope = None, None, trio.CancelScope()
            await self._attempt(prepare)
        await self._finish()

    # What others may ask. `RunningTurn` in runtime/session.py explains these.

    @property
    def has_last_event(self) -> bool:
        """Whatever the engine says from now on belongs to a later turn."""
        return self._ended is not None and not self._is_pausing

    @property
    def has_finished(self) -> bool:
        return self._finished.is_set()

    @property
    def streaming(self) -> tuple[str, str]:
        return self._recorder.reply.thinking, self._recorder.reply.text

    @property
    def requests(self) -> list[InboxItem]:
        return self._permissions.items

    async def decide(self, item_id: str, answer: Answer) -> None:
        await self._permissions.decide(item_id, answer)

    async def first_snapshot(self) -> str | None:
        return await self._files.start()

    def interrupt(self, note: str) -> None:
        if self._stop_note or self._check.stop(note):
            return
        self._stop_note = note
        if not (self._is_pausing and self._engine):
            self._stop_attempt()

    def offer_steers(self) -> None:
        self._resources.nursery.start_soon(self._steering.offer)

    @asynccontextmanager
    async def holding_back(self, message_ids: Collection[str]) -> AsyncIterator[None]:
        try:
            async with self._steering.holding_back(message_ids):
                yield
        finally:
            self.offer_steers()

    async def change_mode(self) -> bool:
        async with self._changing_mode:
            if not ((process := self._process) and self._engine):
                return True  # The mode is checked again once an engine has the prompt.
            old, new = process.spec.launch, self._session.spec(self._env).launch
            self._misses_mode = not (old.mode == new.mode or await process.set_mode(new))
            # With no tool running, the next call is the first that the new mode must stop.
            is_urgent = is_stricter(new.permissions, old.permissions)
            if self._misses_mode and is_urgent and not self._watchdog.has_open_calls:
                self._pause()
            return not self._misses_mode or self._is_pausing

    def end_wait(self, env: Environment | None) -> None:
        """Goes on before the usage limit that it waits for has ended."""
        self._env = self._env if env is None else env
        self._fallback.end_wait()

    async def wait(self) -> Outcome | None:
        await self._finished.wait()
        return self._outcome

    # Talking to the engine

    def _stop_attempt(self) -> None:
        if self._engine and self._nursery:
            self._scope.deadline = trio.current_time() + _INTERRUPT_SECONDS
            self._nursery.start_soon(self._engine.interrupt)
        else:
            self._scope.cancel()

    def _pause(self) -> None:
        if self._engine and not (self._is_pausing or self._stop_note or self._ended):
            self._is_pausing = True
            self._stop_attempt()

    def _pause_if_needed(self) -> None:
        """Between two steps nothing is lost by stopping an engine that can be given a history."""
        process = self._process
        if process is None or self._watchdog.has_open_calls:
            return
        keeps_jobs = process.has_live_controls or not process.jobs
        is_exact = process.spec.adapter.takes_history and keeps_jobs
        if self._misses_mode or (is_exact and self._steering.needs_a_pause):
            self._pause()

    async def _attempt(self, prepare: _Prepare) -> None:
        try:
            with self._scope:
                async with trio.open_nursery() as self._nursery:
                    await self._converse(prepare)
        except Exception as error:
            self._ended = self._ended or heard.Ended(problem_of(error))

    async def _way_on(self) -> _Prepare | None:
        """Returns what prepares the turn's next attempt, or None if the turn is over."""
        ended = self._ended = self._ended or heard.Ended()
        if self._is_pausing and self._process and not (self._stop_note or ended.blocked):
            self._permissions.withdraw_all()
            if ended.is_paused and not (ended.problem or ended.diverged):
                return self._go_on_slimmed
            if not (ended.sound and self._process.has_live_controls):
                await self._session.engine.stop()
            return self._go_on
        refusal = None if self._stop_note or ended.blocked else ended.problem
        if repair := await self._repairs.next_for(refusal, self._env):
            return partial(self._repair, repair)
        problem = ended.problem and self._session.work.with_reset_time(ended.problem)
        if problem and not (self._stop_note or ended.blocked) and self._fallback.handles(problem):
            self._permissions.withdraw_all()
            await self._session.engine.release()
            return partial(self._fall_back, problem)
        return None

    async def _begin(self) -> None:
        self._files.begin()
        prompt = self._prompt
        if prompt and (slim := await self._slims.before_prompt(self._env, self._history, prompt)):
            await self._store_before_prompt(slim)

    async def _store_before_prompt(self, note: Note) -> None:
        self._prompt, self._history = await self._session.update(partial(turns.repair, note=note))

    async def _repair(self, repair: Note) -> None:
        await self._session.engine.release()
        await self._store_before_prompt(repair)

    async def _fall_back(self, problem: Problem) -> None:
        def store(writer: Writer) -> None:
            writer.record.state = "running"
            turns.keep_partial(writer, self._recorder.reply.as_message())
            self._recorder.store_charges(writer)

        with trio.CancelScope(shield=True):
            await self._session.update(store)
            self._recorder.close_reply()
        # The next engine has its own window, and may need its own repairs.
        self._recorder.used = heard.Used(self._recorder.used.usage)
        self._repairs.tried.clear()
        await self._fallback.run(problem, self._env)
        await self._go_on()

    async def _go_on(self) -> None:
        def store(writer: Writer) -> tuple[Message, chain.Head]:
            writer.record.state = "running"
            self.steers |= {each.message.id for each in steers.pending(writer.db, writer.id)}
            return steers.go_on(writer, self._recorder.reply.as_message())

        self._is_pausing = False
        self._watchdog.forget_calls()
        self._prompt, self._history = await self._session.update(store)
        self._recorder.close_reply()

    async def _go_on_slimmed(self) -> None:
        await self._go_on()
        if slim := await self._slims.after_pause(self._env, self._history):
            await self._store_before_prompt(slim)

    async def _converse(self, prepare: _Prepare) -> None:
        """Runs until the turn's scope is cancelled, or the engine dies."""
        try:
            await prepare()
            process = await self._session.engine.ready_for(self._env, self._history, self._prompt)
            if self._prompt and process.unsent and (slim := process.unsent.new_slim):
                await self._store_before_prompt(slim)  # The engine may now lack its `unmask` tool.
                process = await self._session.engine.ready_for(
                    self._env, self._history, self._prompt
                )
            await self._send_prompt(process)
            raise OmniError.of(await process.death())
        finally:
            # This comes before the nursery closes, since other tasks run while it does.
            self._nursery = self._engine = None
            self._steering.attach(None)

    async def _send_prompt(self, process: EngineProcess) -> None:
        engine = await process.ready()
        prompt, kind = self._prompt, process.spec.adapter.kind
        if self._prompt:
            if context := process.unsent:
                process.spec.require_room(context)
                await self._store_changes(context)
                if context.prompt and context.prompt.id == self._prompt.id:
                    prompt = context.prompt
            if prompt and expansions_in(self._prompt):
                await self._replace_prompt(to_send_again(self._prompt, kind))
                prompt = to_send_again(prompt, kind)
            await self._files.before_prompt()
            # A turn that is stopped by now costs nothing.
            await trio.lowlevel.checkpoint_if_cancelled()
        assert self._nursery
        self._engine, self._process = engine, process
        self._misses_mode = False
        engine.grants = self._resources.record(self._session.id).grants
        self._files.engine = engine
        process.begin_turn()
        self._nursery.start_soon(self._watchdog.run, self._show_activity)
        if prompt:
            self._prompted.set()
            await process.send(engine, prompt)
        # The user may have steered, or changed the mode, while the engine was starting.
        self._steering.attach(process)
        session = self._resources.record(self._session.id).session
        if session.queued:
            self.offer_steers()
        if not process.is_in_mode_of(session):
            self._resources.nursery.start_soon(self.change_mode)

    async def _store_changes(self, context: Context) -> None:
        """Keeps a new cut in place. A repair for size has told the user of it already."""
        for note in context.untold:
            if note not in self._told:
                self._told.append(note)
                await self._recorder.append(note)
        if cut := context.new_cut:
            if "context_too_long" in self._repairs.tried:
                await self._session.update(lambda w: w.extend([chain.add_entry(w.db, cut)]))
            else:
                await self._recorder.append(cut)

    async def _replace_prompt(self, prompt: Message) -> None:
        await self._session.update(
            lambda writer: turns.change_prompt(writer, prompt.id, lambda _: prompt)
        )
        self._prompt = prompt

    def _answer(self, asked_id: str, answer: Answer) -> None:
        if not (self._engine and self._nursery and self._process):
            return
        self._engine.grants = self._resources.record(self._session.id).grants
        self._nursery.start_soon(self._give_answer, self._engine, asked_id, answer)
        if answer.permissions == "read-only":
            self._misses_mode = True  # An engine is read-only only if it was started so.
        elif answer.permissions:
            self._process.takes_mode_of(self._session.spec(self._env).launch)

    async def _give_answer(self, engine: Engine, asked_id: str, answer: Answer) -> None:
        await self._files.answered(asked_id)
        await engine.answer(asked_id, answer)

    # Hearing from it

    async def hear(self, event: heard.Event) -> None:
        """Whatever goes wrong here ends this turn, and never reaches the adapter."""
        if self._ended or (self._is_pausing and _is_cut_off(event)):
            return
        try:
            self._watchdog.hear(event)
            await self._files.hear(event)
            await self._handle(event)
        except Exception as error:
            self._end(heard.Ended(problem_of(error)))

    async def _handle(self, event: heard.Event) -> None:
        match event:
            case heard.Began() if self._prompt:
                # The engine has begun a turn of its own, whose end must not pass for that of this
                # one. Once our prompt is sent, the engine makes one turn of the two.
                await self._prompted.wait()
            case heard.Delta():
                self._recorder.reply.add(event)
            case heard.Said():
                files = self._files.progress() if event.message.result else None
                await self._recorder.store_message(event.message, along=files)
                self._slims.pace.add(event.message)
                if event.message.role == "assistant":
                    self._fallback.note_reply()
                if result := event.message.result:
                    self._session.work.end_call(result.call_id)
                    self._pause_if_needed()
            case heard.Steered():
                await self._store_steer(event)
            case heard.WantsPause():
                if not self._watchdog.has_open_calls:
                    self._pause()
            case heard.BetweenSteps() if not (self._is_pausing or self._stop_note):
                event.is_stopping = await self._slims.is_due_between_steps(self._env)
            case heard.CutIn():
                await self._recorder.drop_reply()
            case heard.Expanded(prompt_id, parts):
                await self._session.update(lambda writer: turns.expand(writer, prompt_id, parts))
            case heard.Activity():
                self._show_activity(event.text)
            case heard.Asked():
                if item := await self._permissions.add(event):
                    self._notify(f"needs you: {item.summary}")
            case heard.Withdrawn():
                await self._permissions.withdraw(event.id)
            case heard.Compacted():
                await self._recorder.append(event.compaction)
            case heard.CommandRan():
                await self._recorder.store_command(event, self._prompt)
            case heard.Noted():
                await self._recorder.append(Note("engine", event.text))
            case heard.Used():
                self._recorder.count(event)
            case heard.Ended():
                self._is_pausing |= event.is_paused and not event.problem
                self._end(event)

    def _end(self, ended: heard.Ended) -> None:
        self._ended = self._ended or ended
        self._scope.cancel()

    def _show_activity(self, text: str) -> None:
        self._resources.hub.publish([events.Activity(self._session.id, text)])

    async def _store_steer(self, event: heard.Steered) -> None:
        if not (steer := event.message or self._steering.offered(event.id)):
            return
        await self._session.update(lambda writer: steers.take(writer, steer))
        self._steering.forget(event.id)
        self.steers.add(event.id)

    # Ending

    async def _finish(self) -> None:
        self._permissions.withdraw_all()
        self._is_pausing = False
        ended = self._ended = self._ended or heard.Ended()
        problem = None if self._stop_note else ended.problem
        problem = problem and self._session.work.with_reset_time(problem)
        if not self._process:
            await self._session.engine.stop(unless_loaded=self._prompt is not None)
        elif (self._stop_note or problem) and not (ended.sound and self._process.has_live_controls):
            await self._session.engine.stop()  # This also ends a running tool.
        elif problem:
            self._process.note_failure(problem)
        with contained("The snapshot at a turn's end"):
            await self._files.finish(problem)
        if not (self._stop_note or problem):
            await self._check.run()
        try:
            self._outcome = await self._session.update(partial(self._store_end, problem))
        except Exception as error:
            problem = await self._store_end_later(error)
        self._recorder.reply.clear()
        self._finished.set()
        if not (self._stop_note or self._replay_goes_on):
            self._notify(f"failed: {problem.message}" if problem else "finished")

    async def _store_end_later(self, error: Exception) -> Problem:
        """Reports the failure now, and holds the reply in memory until the store takes it."""
        session_id = self._session.id
        log_failure(f"Ending a turn of session {session_id}", error)
        problem = problem_of(error)
        await self._session.engine.stop()
        failure = Outcome(
            session=session_id, status="failed", reply=self._recorder.reply.text, problem=problem
        )
        self._resources.hub.publish(
            [events.TurnEnded(session_id, self.prompt_id, failure, self.id)]
        )
        self._finished.set()
        if problem.kind != "store":
            # The engine's figures may be what was refused.
            self._recorder.used = heard.Used(Usage())
        self._outcome = await self._session.update_when_possible(partial(self._store_end, problem))
        return problem

    def _store_end(self, problem: Problem | None, writer: Writer) -> Outcome:
        ending = Ending(
            resources=self._resources,
            env=self._env,
            prompt_id=self.prompt_id,
            prompt=self._prompt,
            process=self._process,
            ended=self._ended or heard.Ended(),
            problem=problem,
            stop_note=self._stop_note,
            diagnosis=self._repairs.diagnosis,
            recorder=self._recorder,
            files=self._files,
            check=self._check,
        )
        outcome, self._replay_goes_on = ending.store(writer)
        return outcome

    def _notify(self, what: str) -> None:
        resources = self._resources
        with contained("Notifying"):
            session = resources.record(self._session.id).session
            notify(resources.nursery, resources.config.last_good(), session, self._env, what)
