"""All live engines: how many there may be, and the spares that are started ahead of need.

A prepared spare holds the history of one turn that is about to come. The blank spare is only a
process, started as the last one used was, and any turn may load it.
"""

import math
from pathlib import Path

import trio

from omni_daemon.config import ConfigFile
from omni_daemon.engines.base import Emit
from omni_daemon.engines.scratch import all_scratches
from omni_daemon.faults import problem_of
from omni_daemon.running.freshness import stamp_of
from omni_daemon.running.hosted import Hosted, Purpose
from omni_daemon.running.setups import Setup
from omni_daemon.store import chain
from omni_daemon.store.chain import Head
from omni_daemon.store.database import Database
from omni_protocol.messages import Message

_MOST_PREPARED = 2
# A spare is likelier to be used than a session's engine, unless that is among the last few used.
_KEPT_BEFORE_SPARES = 4
# Longer than the gap between a script's commands.
_QUIET_SECONDS = 0.5


class Pool:
    def __init__(
        self, nursery: trio.Nursery, config: ConfigFile, database: Database, scratch_root: Path
    ) -> None:
        self.engines: list[Hosted] = []
        self.scratch_root = scratch_root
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
        """Those that are ending do not count: they take half a second, and no more work."""
        live = sum(not hosted.is_closing for hosted in self.engines)
        return live >= self._config.last_good().max_engines

    @property
    def is_all_busy(self) -> bool:
        return self.is_full and not self._idle()

    @property
    def is_working(self) -> bool:
        """Whether any engine is in a turn, an aside or background work."""
        return any(h.idle_until == math.inf and not h.is_closing for h in self.engines)

    async def start(self, setup: Setup, sink: Emit) -> Hosted:
        """A blank engine, once there is room for one. The caller must release it."""
        setup.require_trust()
        if not (hosted := self._spare_for(setup)):
            async with self._waiting_for_room:
                while self.is_full:
                    if idle := self._idle():
                        idle[0].release()
                    else:
                        await self._changed.wait()
                        setup.require_trust()
                hosted = self._spawn(setup)
        return self._hand_out(hosted, setup, sink)

    async def load(self, hosted: Hosted, history: Head, prompt: Message | None = None) -> None:
        """Gives a blank engine its history, which is read while the engine starts."""
        hosted.holds = history
        hosted.load(
            await self._database.read(
                lambda db: hosted.setup.context(chain.links_since_clear(db, history), prompt)
            )
        )

    def claim(self, setup: Setup, purpose: Purpose, history: Head, sink: Emit) -> Hosted | None:
        """The spare that was prepared for this turn."""
        hosted = self._spare_for(setup, purpose, history)
        return hosted and self._hand_out(hosted, setup, sink)

    def prepare(self, setup: Setup, purpose: Purpose, history: Head) -> Hosted | None:
        """Loads a spare for a turn that is likely to come. This never calls the model."""
        if setup.untrusted():
            return None
        if hosted := self._spare_for(setup, purpose, history):
            return hosted
        prepared = [hosted for hosted in self._spares() if hosted.purpose]
        kept = [hosted for hosted in prepared if hosted.purpose != purpose][1 - _MOST_PREPARED :]
        for outdated in set(prepared) - set(kept):
            outdated.release()
        if hosted := self._spare_for(setup) or self._spawn_spare(setup):
            hosted.setup, hosted.purpose, hosted.holds = setup, purpose, history
            hosted.release_at(self._idle_deadline())
            self._announce()
            self._nursery.start_soon(self._load_spare, hosted, history)
        return hosted

    def rest(self, hosted: Hosted) -> None:
        """Starts the wait after which an engine with nothing to do is released."""
        if hosted.has_background_work:
            hosted.keep()
            return
        hosted.release_at(self._idle_deadline())
        self._announce()
        setup = hosted.setup
        if not hosted.is_closing and setup.adapter.is_inert_until_loaded(setup.launch):
            self._awaiting_quiet.cancel()
            self._awaiting_quiet = trio.CancelScope(deadline=hosted.idle_until)
            self._nursery.start_soon(self._keep_blank, setup, self._awaiting_quiet)

    async def close_spares(self) -> None:
        await self._close(self._spares())

    async def close_all(self) -> None:
        await self._close(list(self.engines))

    async def _close(self, engines: list[Hosted]) -> None:
        self._awaiting_quiet.cancel()
        for hosted in engines:
            hosted.release()
        for hosted in engines:
            await hosted.gone.wait()

    def _idle_deadline(self) -> float:
        return trio.current_time() + self._config.last_good().idle_seconds

    def _spares(self) -> list[Hosted]:
        return [hosted for hosted in self.engines if not hosted.sink and not hosted.is_closing]

    def _spare_for(
        self, setup: Setup, purpose: Purpose | None = None, history: Head = None
    ) -> Hosted | None:
        for hosted in self._spares():
            is_meant = (hosted.purpose, hosted.holds) == (purpose, history)
            if is_meant and hosted.setup.can_stand_in_for(setup):
                if hosted.stamp == stamp_of(setup):
                    return hosted
                hosted.release()
        return None

    def _hand_out(self, hosted: Hosted, setup: Setup, sink: Emit) -> Hosted:
        hosted.setup, hosted.sink = setup, sink
        hosted.keep()
        return hosted

    async def _keep_blank(self, setup: Setup, scope: trio.CancelScope) -> None:
        """Starts the one blank spare, when no turn needs the processor, until `scope` is over."""
        with scope:
            await trio.sleep(_QUIET_SECONDS)
            while self.is_working:
                await self._changed.wait()
                await trio.sleep(_QUIET_SECONDS)
            if setup.untrusted():
                return
            blank = self._spare_for(setup)
            for other in self._spares():
                if other is not blank and not other.purpose:
                    other.release()
            if blank := blank or self._spawn_spare(setup):
                blank.release_at(scope.deadline)

    def _spawn_spare(self, setup: Setup) -> Hosted | None:
        if not self._config.last_good().start_ahead or (stamp := stamp_of(setup)) is None:
            return None
        of_sessions = [hosted for hosted in self._idle() if hosted.sink]
        if self.is_full and len(of_sessions) > _KEPT_BEFORE_SPARES:
            of_sessions[0].release()
        if self.is_full:
            return None
        hosted = self._spawn(setup)
        hosted.stamp = stamp
        return hosted

    def _spawn(self, setup: Setup) -> Hosted:
        hosted = Hosted(setup)
        self.engines.append(hosted)
        self._nursery.start_soon(hosted.run, self.scratch_root, self._forget)
        return hosted

    async def _load_spare(self, hosted: Hosted, history: Head) -> None:
        try:
            await self.load(hosted, history)
        except Exception as error:
            hosted.problem = problem_of(error)
            hosted.release()

    def _idle(self) -> list[Hosted]:
        """In the order in which they give up their place: spares, then the longest unused."""
        idle = (h for h in self.engines if h.idle_until < math.inf and not h.is_closing)
        return sorted(idle, key=lambda hosted: (bool(hosted.sink), hosted.idle_until))

    def _forget(self, hosted: Hosted) -> None:
        self.engines.remove(hosted)
        self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = trio.Event()
