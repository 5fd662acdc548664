"""One engine, from its start to its release."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import trio

from omni_daemon.children import OWNER
from omni_daemon.engines.base import Emit, Engine
from omni_daemon.engines.events import Event
from omni_daemon.engines.scratch import Scratch, new_scratch
from omni_daemon.faults import problem_of
from omni_daemon.history.context import Context
from omni_daemon.history.tokens import total_tokens
from omni_daemon.running.freshness import Stamp
from omni_daemon.running.setups import Setup
from omni_daemon.store.chain import Head
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Cut

# Generous, because MCP servers start in this time too.
_START_SECONDS = 120

Purpose = tuple[Literal["next turn of", "fork of"], str]
"""With the id of a session."""


class Hosted:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.holds: Head = None
        """The context key of the history that the engine remembers."""
        self.tokens = 0
        self.new_cut: Cut | None = None
        """A cut that loading needed, until a turn records it."""
        self.hook_texts: list[str] = []
        self.has_background_work = False
        self.scratch: Scratch | None = None
        self.problem: Problem | None = None
        self.gone = trio.Event()
        self.sink: Emit | None = None
        """None while it is a spare that no session has claimed."""
        self.purpose: Purpose | None = None
        """The turn that it was prepared for. A spare with none is blank: it has no history yet."""
        self.stamp: Stamp | None = None
        """Of its settings, from just before it was started as a spare."""
        self._unheard: list[Event] = []
        self._scope = trio.CancelScope()
        self._engine: Engine | None = None
        self._contexts, self._next_context = trio.open_memory_channel[Context](1)
        self._settled = trio.Event()

    @property
    def is_closing(self) -> bool:
        return self._scope.cancel_called or self.gone.is_set()

    @property
    def idle_until(self) -> float:
        """Infinite while it is in use."""
        return self._scope.deadline

    def release_at(self, deadline: float) -> None:
        self._scope.deadline = deadline

    def keep(self) -> None:
        self._scope.deadline = math.inf

    def release(self) -> None:
        self._scope.cancel()

    def release_if_unclaimed(self) -> None:
        if self.sink is None:
            self.release()

    async def close(self) -> None:
        self.release()
        await self.gone.wait()

    def load(self, context: Context) -> None:
        self.tokens, self.new_cut = total_tokens(context.messages), context.new_cut
        self._contexts.send_nowait(context)

    async def ready(self) -> Engine:
        """Waits until the history is loaded, then passes on what was said while it was a spare."""
        if not self._settled.is_set():
            with trio.move_on_after(_START_SECONDS):
                await self._settled.wait()
        if self._engine is None or self.is_closing:
            late = f"{self.setup.launch.name} did not start."
            raise OmniError.of(self.problem or Problem("engine_died", late, "Try `omni doctor`."))
        while self._unheard and self.sink:
            await self.sink(self._unheard.pop(0))
        return self._engine

    async def run(self, scratch_root: Path, when_gone: Callable[["Hosted"], None]) -> None:
        adapter, launch = self.setup.adapter, self.setup.launch
        OWNER.set(self)
        try:
            with self._scope, new_scratch(scratch_root) as self.scratch:
                async with adapter.open(launch, self.scratch, self._emit) as engine:
                    await engine.load((await self._next_context.receive()).messages)
                    self._engine = engine
                    self._settled.set()
                    await trio.sleep_forever()
        except Exception as error:
            self.problem = problem_of(error)
        finally:
            self._engine = None
            self._settled.set()
            self.gone.set()
            when_gone(self)

    async def _emit(self, event: Event) -> None:
        if self.sink:
            await self.sink(event)
        else:
            self._unheard.append(event)
