"""What a turn needs from the session that runs it."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from omni_daemon.engines.base import Environment
from omni_daemon.runtime.live_work import SessionWork
from omni_daemon.runtime.pool.process import EngineProcess
from omni_daemon.runtime.spec import EngineSpec
from omni_daemon.store.chain import Head
from omni_daemon.store.writer import Writer
from omni_protocol.messages import Message

T = TypeVar("T")


class Owner(Protocol):
    """`LiveSession` is the one class that is this, and explains each method."""

    id: str
    work: SessionWork

    @property
    def deadline(self) -> float: ...

    def spec(self, env: Environment) -> EngineSpec: ...

    async def update(self, operation: Callable[[Writer], T]) -> T: ...

    async def update_when_possible(self, operation: Callable[[Writer], T]) -> T: ...

    async def engine_for(
        self, env: Environment, history: Head, prompt: Message | None
    ) -> EngineProcess: ...

    async def release_engine(self) -> None: ...

    async def stop_engine(self, unless_loaded: bool = False) -> None: ...
