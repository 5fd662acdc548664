"""All live engines: how many there may be, and those started ahead of need."""

import math
from pathlib import Path

import trio

from omni_daemon.config import ConfigFile
from omni_daemon.engines.base import Emit
from omni_daemon.engines.scratch import all_scratches
from omni_daemon.faults import problem_of
from omni_daemon.running.hosted import Hosted
from omni_daemon.running.setups import Setup
from omni_daemon.store import chain
from omni_daemon.store.chain import Head
from omni_daemon.store.database import Database
from omni_protocol.messages import Message

_MOST_SPARES = 2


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
        for left_by_a_crash in all_scratches(scratch_root):
            left_by_a_crash.remove()

    @property
    def is_full(self) -> bool:
        return len(self.engines) >= self._config.last_good().max_engines

    @property
    def is_working(self) -> bool:
        """Whether any engine is in a turn, an aside or background work."""
        return any(h.idle_until == math.inf and not h.is_closing for h in self.engines)

    async def start(self, setup: Setup, sink: Emit) -> Hosted:
        """A blank engine, once there is room for one. The caller must release it."""
        async with self._waiting_for_room:
            while self.is_full:
                self._make_room()
                await self._changed.wait()
            hosted = self._spawn(setup)
        hosted.sink = sink
        return hosted

    async def load(self, hosted: Hosted, history: Head, prompt: Message | None = None) -> None:
        """Gives a blank engine its history, which is read while the engine starts."""
        hosted.holds = history
        hosted.load(
            await self._database.read(
                lambda db: hosted.setup.context(chain.links_since_clear(db, history), prompt)
            )
        )

    def claim(self, setup: Setup, history: Head, sink: Emit) -> Hosted | None:
        """A spare that was prepared for this history."""
        if hosted := self._spare_for(setup, history):
            hosted.sink = sink
            hosted.keep()
        return hosted

    def prepare(self, setup: Setup, history: Head) -> Hosted | None:
        """Starts a spare for a turn that is likely to come. This never calls the model."""
        if hosted := self._spare_for(setup, history):
            return hosted
        for oldest in self._spares()[: 1 - _MOST_SPARES]:
            oldest.release()
        if self.is_full:
            return None
        hosted = self._spawn(setup)
        hosted.holds = history
        self.rest(hosted)
        self._nursery.start_soon(self._load_spare, hosted, history)
        return hosted

    def rest(self, hosted: Hosted) -> None:
        """Starts the wait after which an engine with nothing to do is released."""
        if hosted.has_background_work:
            hosted.keep()
        else:
            hosted.release_after(self._config.last_good().idle_seconds)
            self._announce()

    async def close_spares(self) -> None:
        for hosted in self._spares():
            await hosted.close()

    async def close_all(self) -> None:
        engines = list(self.engines)
        for hosted in engines:
            hosted.release()
        for hosted in engines:
            await hosted.gone.wait()

    def _spares(self) -> list[Hosted]:
        return [hosted for hosted in self.engines if not hosted.sink and not hosted.is_closing]

    def _spare_for(self, setup: Setup, history: Head) -> Hosted | None:
        fitting = (
            h for h in self._spares() if h.holds == history and h.setup.can_stand_in_for(setup)
        )
        return next(fitting, None)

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

    def _make_room(self) -> None:
        if not any(hosted.is_closing for hosted in self.engines):
            first_to_go = min(self.engines, key=lambda h: (bool(h.sink), h.idle_until))
            if first_to_go.idle_until < math.inf:
                first_to_go.release()

    def _forget(self, hosted: Hosted) -> None:
        self.engines.remove(hosted)
        self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = trio.Event()
