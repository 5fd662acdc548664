"""One turn: from a dispatched prompt, through the engine's events, to a settled store."""

from collections.abc import Awaitable, Callable
from functools import partial

import trio

from omni_daemon.engines import events as heard
from omni_daemon.engines.base import Engine, Environment
from omni_daemon.faults import contained, log_failure, problem_of
from omni_daemon.history.tokens import tokens_of, total_tokens
from omni_daemon.running.asking import Asks
from omni_daemon.running.core import Core
from omni_daemon.running.hints import with_next_step
from omni_daemon.running.hosted import Hosted
from omni_daemon.running.notifying import notify
from omni_daemon.running.reply import Reply
from omni_daemon.running.seat import Seat
from omni_daemon.running.turn_files import TurnFiles
from omni_daemon.running.vigil import Vigil
from omni_daemon.store import chain, turns, unsent
from omni_daemon.store.records import TurnState
from omni_daemon.store.writer import Dispatched, Writer
from omni_protocol import events
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Entry, Message, Note
from omni_protocol.settings import Answer, Usage
from omni_protocol.views import Outcome

# How long an interrupted engine has to report what it did before it is ended.
_INTERRUPT_SECONDS = 2


class Turn:
    def __init__(
        self, core: Core, seat: Seat, session_id: str, dispatched: Dispatched, env: Environment
    ) -> None:
        self._core, self._seat, self._id, self._env = core, seat, session_id, env
        self._prompt, self._history = dispatched.prompt, dispatched.history
        self.prompt_id = self._prompt.id if self._prompt else None
        self.revision = dispatched.revision
        self.reply = Reply(core, session_id)
        self.asks = Asks(core, session_id, self._answer)
        self.files = TurnFiles(core, session_id, dispatched, env)
        self.outcome: Outcome | None = None
        self.finished = trio.Event()
        self.ended: heard.Ended | None = None
        """The engine's last word. Whatever it says after that belongs to a later turn."""
        self._vigil = Vigil(is_asking=lambda: bool(self.asks.items))
        self._prompted = trio.Event()
        self._texts: list[str] = []
        self._used = heard.Used(Usage())
        self._stop_note: str | None = None
        self._engine: Engine | None = None
        self._nursery: trio.Nursery | None = None
        self._scope = trio.CancelScope()

    async def run(self) -> None:
        await self._attempt()
        problem = self.ended and self.ended.problem
        if problem and problem.kind == "reasoning_refused" and not self._stop_note:
            await self._attempt(self._forget_reasoning)
        await self._finish()

    def interrupt(self, note: str = "Interrupted.") -> None:
        """Returns at once; `finished` is set when the turn's processes have ended."""
        if self._stop_note:
            return
        self._stop_note = note
        if self._engine and self._nursery:
            self._scope.deadline = trio.current_time() + _INTERRUPT_SECONDS
            self._nursery.start_soon(self._engine.interrupt)
        else:
            self._scope.cancel()

    # Talking to the engine

    async def _attempt(self, first: Callable[[], Awaitable[None]] | None = None) -> None:
        if first:
            self.ended, self._scope = None, trio.CancelScope()
        try:
            with self._scope:
                async with trio.open_nursery() as self._nursery:
                    await self._converse(first)
        except Exception as error:
            self.ended = self.ended or heard.Ended(problem_of(error))

    async def _converse(self, first: Callable[[], Awaitable[None]] | None) -> None:
        """Until the turn's scope is cancelled."""
        try:
            if first:
                await first()
            else:
                self.files.begin()
            hosted = await self._begin()
            await hosted.gone.wait()
            raise OmniError.of(hosted.problem or Problem("engine_died", "The engine ended."))
        finally:
            # Before the nursery closes, since other tasks run while it does.
            self._nursery = self._engine = None

    async def _begin(self) -> Hosted:
        if self._prompt is None:
            assert self._seat.hosted
            self._engine = await self._seat.hosted.ready()
            self._keep_vigil()
            return self._seat.hosted
        setup = self._seat.setup(self._core.record(self._id), self._env)
        hosted = await self._seat.fill(setup, self._history, self._prompt)
        engine = await hosted.ready()
        if cut := hosted.new_cut:
            await self._append(cut)
        hosted.new_cut = None
        await self.files.before_prompt(setup)
        hosted.tokens += tokens_of(self._prompt)
        # A turn that is stopped by now costs nothing.
        await trio.lowlevel.checkpoint_if_cancelled()
        self._engine = engine
        self._prompted.set()
        self._keep_vigil()
        await engine.send(self._prompt)
        return hosted

    def _keep_vigil(self) -> None:
        assert self._nursery
        self._nursery.start_soon(self._vigil.keep, self._tell)

    def _tell(self, text: str) -> None:
        self._core.hub.publish([events.Activity(self._id, text)])

    async def _forget_reasoning(self) -> None:
        await self._seat.vacate()

        def forget(writer: Writer) -> None:
            self._prompt = turns.resume_without_reasoning(writer)
            assert writer.dispatched
            self._history, writer.dispatched = writer.dispatched.history, None

        await self._core.update(self._id, forget)

    def _answer(self, asked_id: str, answer: Answer) -> None:
        if self._engine and self._nursery:
            self._nursery.start_soon(self._engine.answer, asked_id, answer)

    # Hearing from it

    async def hear(self, event: heard.Event) -> None:
        """Whatever goes wrong here ends this turn, and never reaches the adapter."""
        if self.ended:
            return
        try:
            self._vigil.hear(event)
            self.files.hear(event)
            await self._take(event)
        except Exception as error:
            self._end(heard.Ended(problem_of(error)))

    def _end(self, ended: heard.Ended) -> None:
        self.ended = self.ended or ended
        self._scope.cancel()

    async def _take(self, event: heard.Event) -> None:
        match event:
            case heard.Began() if self._prompt:
                # Its own turn must not end first and pass for ours. Once prompted, it joins them.
                await self._prompted.wait()
            case heard.Delta():
                self.reply.add(event)
            case heard.Said():
                await self._said(event.message)
            case heard.Activity():
                self._tell(event.text)
            case heard.Asked():
                if item := await self.asks.add(event):
                    self._notify(f"needs you: {item.summary}")
            case heard.Withdrawn():
                await self.asks.withdraw(event.id)
            case heard.Compacted():
                await self._append(event.compaction)
                if self._seat.hosted:
                    self._seat.hosted.tokens = total_tokens(event.compaction.replacement)
            case heard.CommandRan():
                await self._command_ran(event)
            case heard.Noted():
                await self._append(Note("engine", event.text))
            case heard.Hooked() if self._seat.hosted:
                self._seat.hosted.hook_texts.append(event.text)
            case heard.Used(usage, context_tokens, window):
                so_far = self._used
                self._used = heard.Used(
                    so_far.usage + usage,
                    context_tokens or so_far.context_tokens,
                    window or so_far.window,
                )
            case heard.Ended():
                self._end(event)

    async def _append(self, entry: Entry) -> None:
        await self._core.update(self._id, lambda writer: writer.append(entry))

    async def _said(self, message: Message) -> None:
        is_reply = message.role == "assistant"
        if is_reply and message.text and not self.reply.text:
            self.reply.add(heard.Delta("text", message.text))

        def store(writer: Writer) -> None:
            writer.append(message)
            if is_reply:
                unsent.set_checkpoint(writer.db, self._id, None)
                writer.session.answered_by = message.model or writer.session.answered_by

        await self._core.update(self._id, store)
        if is_reply:
            self.reply.clear()
            self._texts.append(message.text)
        if self._seat.hosted:
            self._seat.hosted.tokens += tokens_of(message)

    async def _command_ran(self, event: heard.CommandRan) -> None:
        def store(writer: Writer) -> None:
            if self._prompt:
                turns.turn_into_note(writer, self._prompt, event.output)
            writer.session.model = event.model or writer.session.model

        await self._core.update(self._id, store)
        self._texts.append(event.output)

    # Ending

    async def _finish(self) -> None:
        self.asks.withdraw_all()
        ended = self.ended = self.ended or heard.Ended()
        problem = None if self._stop_note else ended.problem
        if self._stop_note or problem or ended.diverged:
            await self._close_engine()
        with contained("The snapshot at a turn's end"):
            await self.files.finish(problem)
        try:
            self.outcome = await self._core.update(self._id, partial(self._settle, problem))
        except Exception as error:
            problem = await self._settle_late(error)
        self.reply.clear()
        self.finished.set()
        if not self._stop_note:
            self._notify(f"failed: {problem.message}" if problem else "finished")

    async def _close_engine(self) -> None:
        """This is also what ends a running tool and all that it started."""
        if self._seat.hosted:
            await self._seat.hosted.close()

    async def _settle_late(self, error: Exception) -> Problem:
        """Reports the failure now, and holds the reply in memory until the store takes it."""
        log_failure(f"Ending a turn of session {self._id}", error)
        problem = problem_of(error)
        await self._close_engine()
        failure = Outcome(self._id, "failed", self.reply.text, problem)
        self._core.hub.publish([events.TurnEnded(self._id, self.prompt_id, failure)])
        self.finished.set()
        if problem.kind != "store":
            self._used = heard.Used(Usage())  # The engine's figures may be what was refused.
        settle = partial(self._settle, problem)
        self.outcome = await self._core.update_when_possible(self._id, settle)
        return problem

    def _settle(self, problem: Problem | None, writer: Writer) -> Outcome:
        session, used, stop_note = writer.session, self._used, self._stop_note
        session.usage += used.usage
        session.context_tokens = used.context_tokens or session.context_tokens
        session.window = used.window or session.window
        state: TurnState = "stopped" if stop_note else "failed" if problem else "idle"
        if problem:
            problem = with_next_step(problem, session, self._core.config.last_good(), self._env)
        text = "\n\n".join(filter(None, [*self._texts, self.reply.text]))
        outcome = Outcome(self._id, state, text, problem, used.usage)
        outcome.files = self.files.report(writer)
        unfinished = self.reply.as_message()
        turns.end(writer, self.prompt_id, outcome, unfinished, stop_note)
        self.files.store(writer)
        if self._seat.hosted and not unfinished:
            self._seat.hosted.holds = chain.context_key(writer.db, writer.record.head)
        writer.engine_is_stale = state == "stopped" or bool(self.ended and self.ended.diverged)
        if self._core.stopping.is_set():
            turns.hold(writer)
        turns.start_next(writer)
        return outcome

    def _notify(self, what: str) -> None:
        with contained("Notifying"):
            notify(self._core, self._core.record(self._id).session, self._env, what)
