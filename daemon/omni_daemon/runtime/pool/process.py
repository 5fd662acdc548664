"""One engine's process, from its start to its end."""

import math
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Literal, NamedTuple

import trio
from msgspec.structs import replace

from omni_daemon.attachments.limits import AttachmentLimits
from omni_daemon.engines import events as heard
from omni_daemon.engines.base import Emit, Engine, Launch
from omni_daemon.engines.scratch import Scratch, new_scratch
from omni_daemon.history.attachments import Tally
from omni_daemon.history.changes import has_attachment
from omni_daemon.history.context import Context
from omni_daemon.history.tokens import NEUTRAL
from omni_daemon.runtime.pool.freshness import Stamp, changed_names, stamp_of
from omni_daemon.runtime.spec import EngineSpec
from omni_daemon.store import modes
from omni_daemon.store.chain import Head
from omni_daemon.system.errors import contained, problem_of
from omni_daemon.system.processes import OWNER
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Message
from omni_protocol.views import Job, Menu, Session, Window

# This is generous, because MCP servers start in this time too.
_START_SECONDS = 120
# A live control that takes longer than this has failed, and the engine is replaced.
_CONTROL_SECONDS = 10
# A local server may have to load the model before it knows its window.
_WINDOW_SECONDS = 60
_MENU_SECONDS = 30
# Past this share of its room, the running sum is too rough to say that a prompt fits.
_SURE_SHARE = 0.7
# An engine always leaves this much room, since it must have some for a tool's result.
_SMALL_STEER_TOKENS = 2000
# No node has this id, so it is the context key of no history.
_UNKNOWN: Head = -1


class EngineState(Enum):
    """docs/architecture.md draws these."""

    BLANK = "started, with no history and no owner"
    PREPARED = "loaded for a turn that is likely to come"
    WORKING = "in a turn or an aside"
    BACKGROUND = "between turns, with background work that must not be ended"
    IDLE = "between turns, until its time is up or its place is needed"
    RETIRED = "replaced, and kept only for its jobs"
    CLOSING = "told to end"
    GONE = "ended, with every process that it started"


# Any state can also lead to CLOSING and GONE.
_NEXT = {
    EngineState.BLANK: {EngineState.PREPARED, EngineState.WORKING},
    EngineState.PREPARED: {EngineState.WORKING},
    EngineState.WORKING: {EngineState.BACKGROUND, EngineState.IDLE, EngineState.RETIRED},
    EngineState.BACKGROUND: {EngineState.WORKING, EngineState.IDLE, EngineState.RETIRED},
    EngineState.IDLE: {EngineState.WORKING, EngineState.BACKGROUND, EngineState.RETIRED},
    EngineState.RETIRED: set(),
}


class Purpose(NamedTuple):
    """The turn that a spare is prepared for: a session's next, or the first of its fork."""

    kind: Literal["next turn", "fork"]
    session_id: str


class _Answer(NamedTuple):
    """The window that an engine gave first, and what decided it."""

    spec: EngineSpec
    stamp: Stamp | None
    window: Window


class EngineProcess:
    """Others read its attributes, and change it only through its methods."""

    def __init__(self, spec: EngineSpec, stamp: Stamp | None = None) -> None:
        """`stamp` is that of its settings files, taken just before it starts."""
        self.spec = spec
        self.history: Head = None
        """The context key of the history that the engine remembers."""
        self.purpose: Purpose | None = None
        self.hook_texts: list[str] = []
        self.jobs: tuple[Job, ...] = ()
        self.timers: tuple[Job, ...] = ()
        """The paused timers that it was given to set again."""
        self.scratch: Scratch | None = None
        self.unsent: Context | None = None
        """The context that it was given, until a turn begins. The turn stores its new cut."""
        self.knows_its_window = False
        """It has answered `window`, so the size in a `Used` event adds nothing."""
        self.refused_above: int | None = None
        """The window, if a refusal has shown it to be smaller than `spec` has it."""
        self._stamp = stamp
        self._first_answer: _Answer | None = None
        self._state = EngineState.BLANK
        self._tokens = self._room = 0
        self._scale, self._attached = NEUTRAL, Tally(AttachmentLimits())
        self._failure: Problem | None = None
        self._problem: Problem | None = None
        self._owner: Emit | None = None
        self._unheard: list[heard.Event] = []
        self._engine: Engine | None = None
        self._started: Engine | None = None
        """This is the same engine, from before it is loaded."""
        self._started_or_gone = trio.Event()
        self._controls: trio.Nursery | None = None
        self._scope = trio.CancelScope()
        self._contexts, self._next_context = trio.open_memory_channel[Context](1)
        self._loaded_or_gone, self._gone = trio.Event(), trio.Event()

    # Its state

    @property
    def state(self) -> EngineState:
        if self._gone.is_set():
            return EngineState.GONE
        return EngineState.CLOSING if self._scope.cancel_called else self._state

    @property
    def is_closing(self) -> bool:
        return self.state in (EngineState.CLOSING, EngineState.GONE)

    @property
    def is_spare(self) -> bool:
        return self.state in (EngineState.BLANK, EngineState.PREPARED)

    @property
    def has_background_work(self) -> bool:
        return bool(self.jobs) and not self.is_closing

    @property
    def has_live_controls(self) -> bool:
        return self.spec.launch.config.live_controls

    @property
    def is_loaded(self) -> bool:
        return self._engine is not None and not self.is_closing

    @property
    def deadline(self) -> float:
        """When it will be released. That is never while it is in use."""
        return self._scope.deadline

    def _enter(self, state: EngineState, deadline: float = math.inf) -> None:
        if not self.is_closing:
            assert state is self._state or state in _NEXT[self._state], (self._state, state)
            self._state, self._scope.deadline = state, deadline

    def wait_blank(self, deadline: float) -> None:
        self._enter(EngineState.BLANK, deadline)

    def prepare(self, spec: EngineSpec, purpose: Purpose, history: Head, deadline: float) -> None:
        self.spec, self.purpose, self.history = spec, purpose, history
        self._first_answer = None  # It has time to ask, which also does some of its turn's work.
        self._enter(EngineState.PREPARED, deadline)

    def claim(self, spec: EngineSpec, owner: Emit) -> None:
        """From now on its events go to `owner`."""
        self.spec, self._owner = spec, owner
        self.work()

    def work(self) -> None:
        self._enter(EngineState.WORKING)

    def rest(self, deadline: float) -> None:
        if self.jobs:
            self._enter(EngineState.BACKGROUND)
        else:
            self._enter(EngineState.IDLE, deadline)

    def release(self, problem: Problem | None = None) -> None:
        """Tells it to end, and does not wait for that."""
        self._problem = self._problem or problem
        self._scope.cancel()

    def release_if_spare(self) -> None:
        if self.is_spare:
            self.release()

    async def close(self) -> None:
        self.release()
        await self._gone.wait()

    async def death(self) -> Problem:
        """Waits until it is gone, and returns why."""
        await self._gone.wait()
        return self._problem or Problem("engine_died", "The engine ended.")

    # What it remembers

    def can_serve(self, spec: EngineSpec, history: Head) -> bool:
        return not self.is_closing and self.history == history and self.spec.can_stand_in_for(spec)

    def is_in_mode_of(self, session: Session) -> bool:
        return self.spec.launch.mode == (modes.chosen(session), modes.resumes_planning(session))

    def is_fresh(self, spec: EngineSpec) -> bool:
        """Whether no settings file has changed since this spare started, or since a failure."""
        return self._stamp == stamp_of(spec)

    @property
    def has_too_many_attachments(self) -> bool:
        return self._attached.is_over_limits

    def surely_takes(self, prompt: Message) -> bool:
        """Whether the prompt can be sent as it is, with no need to derive the context again."""
        has_room = self._tokens + self._scale.of(prompt) <= self._room * _SURE_SHARE
        is_just_cut = self.unsent is not None and self.unsent.new_cut is not None
        return has_room and not (is_just_cut or self.must_fit_attachments(prompt))

    def must_fit_attachments(self, prompt: Message) -> bool:
        return self.has_too_many_attachments or has_attachment(prompt)

    def remembers(self, history: Head) -> None:
        self.history = history

    def set_timers(self, timers: Iterable[Job]) -> None:
        """It must come before `load`."""
        self.timers = tuple(timers)

    def load(self, context: Context) -> None:
        self.holds(context)
        self._contexts.send_nowait(context)

    def holds(self, context: Context) -> None:
        """Notes that what it remembers is this context."""
        self.unsent, self._scale = context, context.recipient.scale
        self._tokens = context.tokens
        self.refused_above = context.window if context.recipient.found_room else None
        self._room = context.recipient.room(context.window)
        limits = context.recipient.attachment_limits or AttachmentLimits()
        self._attached = Tally(limits, context.messages)

    def learns(self, window: Window | None) -> None:
        self.spec = replace(self.spec, reported=window)

    def inherit_window(self, other: "EngineProcess") -> None:
        """A blank spare that started just as `other` did need not work out the same answer."""
        answer = other._first_answer
        if answer and answer.stamp == self._stamp and answer.spec.can_stand_in_for(self.spec):
            self._first_answer = answer

    async def window(self) -> Window | None:
        """Asks the engine once it is loaded. If it cannot say, the turn goes on without."""
        return await self._window_of(await self.ready())

    async def _window_of(self, engine: Engine) -> Window | None:
        timeout = trio.move_on_after(_WINDOW_SECONDS)
        with timeout, contained("Asking an engine for its window"), suppress(OmniError):
            window = await engine.window()
            self.knows_its_window = window is not None
            if window and not self._first_answer:
                self._first_answer = _Answer(self.spec, self._stamp, window)
            return window
        return None

    async def ready(self) -> Engine:
        """Waits until the history is loaded, then passes on what was said while it was a spare."""
        if not self._loaded_or_gone.is_set():
            with trio.move_on_after(_START_SECONDS):
                await self._loaded_or_gone.wait()
        if self._engine is None or self.is_closing:
            late = f"{self.spec.launch.name} did not start."
            raise OmniError.of(self._problem or Problem("engine_died", late, "Try `omni doctor`."))
        while self._unheard and self._owner:
            await self._owner(self._unheard.pop(0))
        return self._engine

    async def menu(self) -> Menu | None:
        """Asks the engine as soon as it has started. It is None if the engine cannot say."""
        with trio.move_on_after(_MENU_SECONDS), contained("Asking an engine for its menu"):
            await self._started_or_gone.wait()
            with suppress(OmniError):
                return await self._started.menu() if self._started else None
        return None

    async def send(self, engine: Engine, prompt: Message) -> None:
        """`engine` is what `ready` returned."""
        self._tokens += self._scale.of(prompt)
        self._attached.add(prompt)
        await engine.send(prompt)

    def begin_turn(self) -> None:
        """What it remembers is not known until the turn has ended cleanly."""
        self.history, self._failure, self.unsent = _UNKNOWN, None, None

    def note_failure(self, problem: Problem) -> None:
        self._failure, self._stamp = problem, stamp_of(self.spec)

    @property
    def misses_a_remedy(self) -> bool:
        """Whether its login or settings have changed since its last turn failed.

        The user may have logged in to another account, which only a new engine would use.
        """
        if self._failure is None:
            return False
        changed = changed_names(self._stamp, stamp_of(self.spec))
        if self.jobs and self._failure.kind != "rate_limit":
            changed.discard(self.spec.adapter.account_file or "")  # It is too weak a sign.
        return bool(changed)

    # Live controls. Each returns whether it worked, and `Engine` explains them.

    async def configure(self, spec: EngineSpec) -> bool:
        if is_done := await self._control(lambda engine: engine.configure(spec.launch)):
            self.spec = spec
        return is_done

    async def set_mode(self, wanted: Launch) -> bool:
        spec = self.spec.with_mode_of(wanted)
        if not self.has_live_controls:
            return False
        if is_done := await self._control(lambda engine: engine.set_mode(spec.launch)):
            self.spec = spec
        return is_done

    def takes_mode_of(self, wanted: Launch) -> None:
        """Notes the mode that an answer has put it in."""
        self.spec = self.spec.with_mode_of(wanted)

    async def steer(self, message: Message) -> bool:
        # Only the deriving of a context fits an attachment or a large message to the model.
        is_small = self._scale.of(message) <= _SMALL_STEER_TOKENS and not has_attachment(message)
        if not (self.has_live_controls and (is_small or self.surely_takes(message))):
            return False
        if is_done := await self._control(lambda engine: engine.steer(message)):
            self._tokens += self._scale.of(message)
        return is_done

    async def take_back(self, message_id: str) -> bool:
        return await self._control(lambda engine: engine.take_back(message_id))

    async def reload(self, context: Context, history: Head) -> bool:
        self.history = _UNKNOWN
        if self._engine:
            self._engine.repairs = context.repairs
        if not context.messages and any(note.kind == "clear" for note in context.notes):
            is_done = await self._control(lambda engine: engine.clear())
        else:
            is_done = await self._control(lambda engine: engine.reload(context.messages))
        if is_done:
            self.history = history
            self.holds(context)
        return is_done

    async def retire(self, owner: Emit) -> bool:
        self._owner = owner
        if is_done := await self._control(lambda engine: engine.retire()):
            self._enter(EngineState.RETIRED)
        return is_done

    async def stop_job(self, job_id: str) -> bool:
        return await self._control(lambda engine: engine.stop_job(job_id))

    async def job_output(self, job_id: str) -> str | None:
        with trio.move_on_after(_CONTROL_SECONDS):
            return await self._engine.job_output(job_id) if self._engine else None
        return None

    async def _control(self, action: Callable[[Engine], Awaitable[bool]]) -> bool:
        """It is shielded, since one that is cut short leaves the engine in no known state."""
        engine, is_done, is_over = self._engine, False, trio.Event()
        if engine is None or self._controls is None or self.is_closing:
            return False

        async def act() -> None:
            nonlocal is_done
            try:
                with trio.move_on_after(_CONTROL_SECONDS), contained("A live control of an engine"):
                    is_done = await action(engine)
            finally:
                is_over.set()

        self._controls.start_soon(act)
        with trio.CancelScope(shield=True):
            await is_over.wait()
        return is_done

    # Running

    async def run(self, scratch_root: Path, when_gone: Callable[["EngineProcess"], None]) -> None:
        adapter, launch = self.spec.adapter, self.spec.launch
        OWNER.set(self)
        try:
            with self._scope, new_scratch(scratch_root) as self.scratch:
                async with adapter.open(launch, self.scratch, self._emit) as engine:
                    self._started = engine
                    self._started_or_gone.set()
                    context = await self._next_context.receive()
                    engine.repairs = context.repairs
                    engine.timers = self.timers
                    engine.known_window = self._first_answer.window if self._first_answer else None
                    await engine.load(context.messages, self.spec.cache_key)
                    del context  # It may be large, and the engine lives long.
                    if self.is_spare:  # The engine keeps its answer, which the turn would wait for.
                        await self._window_of(engine)
                    self._engine = engine
                    self._loaded_or_gone.set()
                    await self._run_controls()
        except Exception as error:
            self._problem = problem_of(error)
        finally:
            self._engine = self._started = None
            self._started_or_gone.set()
            self._loaded_or_gone.set()
            self._gone.set()
            when_gone(self)

    async def _run_controls(self) -> None:
        """They are its children, so that all have stopped before the engine's files are closed."""
        async with trio.open_nursery() as self._controls:
            try:
                await trio.sleep_forever()
            finally:
                self._controls = None

    async def _emit(self, event: heard.Event) -> None:
        match event:
            case heard.Said():
                # A message that cannot be measured ends its turn, when that tries to store it.
                with suppress(ValueError, RecursionError):
                    self._tokens += self._scale.of(event.message)
                self._attached.add(event.message)
            case heard.Compacted():
                self._tokens = self._scale.total(event.compaction.replacement)
            case heard.Hooked():
                self.hook_texts.append(event.text)
            case heard.Expanded():
                self._tokens += self._scale.of(Message("user", event.parts))
            case heard.Used():
                self._tokens = max(self._tokens, event.context_tokens or 0)
            case heard.Renewed():
                self.hook_texts.clear()
            case heard.Jobs():
                self.jobs = event.running
        if self._owner:
            await self._owner(event)
        else:
            self._unheard.append(event)
