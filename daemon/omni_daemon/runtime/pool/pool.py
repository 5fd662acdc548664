"""All live engines: how many there may be, and the spares that are started ahead of need.

A prepared spare holds the history of one turn that is about to come. The blank spare is only a
process, started as the last one used was, and any turn may load it.
"""

from pathlib import Path

import trio
from msgspec.structs import replace

from omni_daemon.engines.base import Emit
from omni_daemon.engines.scratch import all_scratches
from omni_daemon.history.context import Context
from omni_daemon.runtime.environments import of_one_account
from omni_daemon.runtime.pool.freshness import Stamp, stamp_of
from omni_daemon.runtime.pool.process import EngineProcess, EngineState, Purpose
from omni_daemon.runtime.spec import EngineSpec
from omni_daemon.store import chain
from omni_daemon.store.chain import Head
from omni_daemon.store.database import Database
from omni_daemon.system.config import ConfigFile
from omni_daemon.system.errors import problem_of
from omni_protocol.messages import Message

# An engine whose last job has ended needs a moment to begin the turn that reports it.
_SECONDS_TO_REPORT = 2
_MOST_PREPARED = 2
# A spare is likelier to be used than a session's engine, unless that is among the last few used.
_KEPT_BEFORE_SPARES = 4
# This is longer than the gap between a script's commands.
_QUIET_SECONDS = 0.5


class Pool:
    def __init__(
        self, nursery: trio.Nursery, config: ConfigFile, database: Database, scratch_root: Path
    ) -> None:
        self.engines: list[EngineProcess] = []
        self._scratch_root = scratch_root
        self._nursery = nursery
        self._config = config
        self._database = database
        self._waiting_for_room = trio.StrictFIFOLock()
        self._changed = trio.Event()
        self._awaiting_quiet = trio.CancelScope()
        for left_by_a_crash in all_scratches(scratch_root):
            left_by_a_crash.remove()

    @property
    def is_full(self) -> bool:
        """Engines that are closing or retired do not count, since they take no more turns."""
        done = self._in(EngineState.RETIRED, EngineState.CLOSING, EngineState.GONE)
        return len(self.engines) - len(done) >= self._config.last_good().max_engines

    @property
    def is_all_busy(self) -> bool:
        return self.is_full and not self._releasable()

    @property
    def is_working(self) -> bool:
        return bool(self._in(EngineState.WORKING, EngineState.BACKGROUND, EngineState.RETIRED))

    async def start(self, spec: EngineSpec, owner: Emit) -> EngineProcess:
        """Returns an engine with no history, once there is room. The caller must release it."""
        spec.require_trust()
        if not (engine := self._spare_for(spec)):
            async with self._waiting_for_room:
                while self.is_full:
                    if releasable := self._releasable():
                        releasable[0].release()
                    else:
                        await self._changed.wait()
                        spec.require_trust()
                engine = self._spawn(spec, stamp_of(spec))
        engine.claim(spec, owner)
        return engine

    async def load(
        self, engine: EngineProcess, history: Head, prompt: Message | None = None
    ) -> None:
        """Gives an engine its history, which is read while the engine starts."""
        engine.remembers(history)
        engine.load(await self._context(engine.spec, history, prompt))

    async def align(
        self, engine: EngineProcess, spec: EngineSpec, history: Head, prompt: Message | None = None
    ) -> bool:
        """Brings a running engine in line with the store. If that fails, it must be replaced.

        It is left alone if it agrees already. Otherwise its live controls change its settings, and
        then its history.
        """
        # A command loses little when its engine is replaced, and a timer or a sub-agent more.
        can_retire = all(job.kind == "command" for job in engine.jobs)
        if engine.is_closing or (can_retire and engine.misses_a_remedy):
            return False
        own_env = engine.spec.launch.env
        if engine.has_background_work and of_one_account(own_env, spec.launch.env):
            spec = spec.with_env(own_env)
        may_control, before = spec.launch.config.live_controls, engine.spec
        if not engine.spec.can_stand_in_for(spec):
            changed = engine.spec.with_live_settings_of(spec)
            if not (may_control and changed.can_stand_in_for(spec)):
                return False
            if not await engine.configure(changed):
                return False
        is_same_history = engine.history == history
        is_settled = not prompt or engine.surely_takes(prompt)
        if is_same_history and is_settled and before.derives_like(spec):
            return True
        if not (is_same_history or may_control):
            return False
        wanted = await self._context(spec, history, prompt)
        # If only the room was in doubt, a context that needs no cut is what the engine has.
        has_fitted = (
            prompt is not None
            and before.derives_like(spec)
            and not (wanted.new_entries or engine.unsent or engine.must_fit_attachments(prompt))
        )
        if is_same_history and (has_fitted or await self._remembers(engine, before, wanted)):
            engine.holds(wanted)
        elif not (may_control and await engine.reload(wanted, history)):
            return False
        engine.learns(spec.reported)
        return True

    async def _remembers(self, engine: EngineProcess, spec: EngineSpec, wanted: Context) -> bool:
        """Whether an engine whose history was derived with `spec` holds just this context."""
        if (held := engine.unsent) is None:
            held = await self._context(spec, engine.history, None)
            if held.new_cut or held.new_slim or engine.has_too_many_attachments:
                return False  # It has grown past its room, and holds more than this.
        return (held.messages, held.repairs) == (wanted.messages, wanted.repairs)

    async def _context(self, spec: EngineSpec, history: Head, prompt: Message | None) -> Context:
        return await self._database.read(
            lambda db: spec.context(chain.entries_since_clear(db, history), prompt)
        )

    def claim(
        self, spec: EngineSpec, purpose: Purpose, history: Head, owner: Emit
    ) -> EngineProcess | None:
        """Returns the spare that was prepared for this turn, if there is one."""
        if engine := self._spare_for(spec, purpose, history):
            # What it was loaded with still follows from the window that was known then.
            engine.claim(replace(spec, reported=engine.spec.reported), owner)
        return engine

    def prepare(self, spec: EngineSpec, purpose: Purpose, history: Head) -> EngineProcess | None:
        """Loads a spare for a turn that is likely to come. This never calls the model."""
        if spec.untrusted():
            return None
        if engine := self._spare_for(spec, purpose, history):
            return engine
        prepared = self._in(EngineState.PREPARED)
        kept = [engine for engine in prepared if engine.purpose != purpose][1 - _MOST_PREPARED :]
        for outdated in set(prepared) - set(kept):
            outdated.release()
        if engine := self._spare_for(spec) or self._spawn_spare(spec):
            engine.prepare(spec, purpose, history, self._idle_deadline())
            self._announce()
            self._nursery.start_soon(self._load_spare, engine, history)
        return engine

    def rest(self, engine: EngineProcess) -> None:
        """Starts the wait after which an engine with nothing to do is released."""
        deadline = self._idle_deadline()
        if engine.state is EngineState.BACKGROUND:
            deadline = max(deadline, trio.current_time() + _SECONDS_TO_REPORT)
        engine.rest(deadline)
        self._announce()
        spec = engine.spec
        if engine.state is EngineState.IDLE and spec.adapter.is_inert_until_loaded(spec.launch):
            self._awaiting_quiet.cancel()
            self._awaiting_quiet = trio.CancelScope(deadline=engine.deadline)
            self._nursery.start_soon(self._keep_blank, engine, self._awaiting_quiet)

    async def close_spares(self) -> None:
        await self.close([engine for engine in self.engines if engine.is_spare])

    async def close(self, engines: list[EngineProcess]) -> None:
        self._awaiting_quiet.cancel()
        for engine in engines:
            engine.release()
        for engine in engines:
            await engine.close()

    def _in(self, *states: EngineState) -> list[EngineProcess]:
        return [engine for engine in self.engines if engine.state in states]

    def _releasable(self) -> list[EngineProcess]:
        """Returns them in the order in which they give up their place: spares, then the oldest."""
        unused = self._in(EngineState.BLANK, EngineState.PREPARED, EngineState.IDLE)
        return sorted(unused, key=lambda engine: (not engine.is_spare, engine.deadline))

    def _idle_deadline(self) -> float:
        return trio.current_time() + self._config.last_good().idle_seconds

    def _spare_for(
        self, spec: EngineSpec, purpose: Purpose | None = None, history: Head = None
    ) -> EngineProcess | None:
        for engine in self.engines:
            if engine.is_spare and engine.purpose == purpose and engine.can_serve(spec, history):
                if engine.is_fresh(spec):
                    return engine
                engine.release()
        return None

    async def _keep_blank(self, last: EngineProcess, scope: trio.CancelScope) -> None:
        """Starts the one blank spare, when no turn needs the processor, until `scope` is over."""
        spec = last.spec
        with scope:
            await trio.sleep(_QUIET_SECONDS)
            while self.is_working:
                await self._changed.wait()
                await trio.sleep(_QUIET_SECONDS)
            if spec.untrusted():
                return
            blank = self._spare_for(spec)
            for other in self._in(EngineState.BLANK):
                if other is not blank:
                    other.release()
            if blank := blank or self._spawn_spare(spec):
                blank.wait_blank(scope.deadline)
                blank.inherit_window(last)

    def _spawn_spare(self, spec: EngineSpec) -> EngineProcess | None:
        if not self._config.last_good().start_ahead or (stamp := stamp_of(spec)) is None:
            return None
        of_sessions = [engine for engine in self._releasable() if not engine.is_spare]
        if self.is_full and len(of_sessions) > _KEPT_BEFORE_SPARES:
            of_sessions[0].release()
        return None if self.is_full else self._spawn(spec, stamp)

    def _spawn(self, spec: EngineSpec, stamp: Stamp | None) -> EngineProcess:
        engine = EngineProcess(spec, stamp)
        self.engines.append(engine)
        self._nursery.start_soon(engine.run, self._scratch_root, self._forget)
        return engine

    async def _load_spare(self, engine: EngineProcess, history: Head) -> None:
        try:
            await self.load(engine, history)
        except Exception as error:
            engine.release(problem_of(error))

    def _forget(self, engine: EngineProcess) -> None:
        self.engines.remove(engine)
        self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = trio.Event()
