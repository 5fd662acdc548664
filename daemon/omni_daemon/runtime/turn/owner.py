"""What a turn needs from the session that runs it."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from omni_daemon.engines.base import Environment
from omni_daemon.runtime.live_work import SessionWork
from omni_daemon.runtime.session_engine import SessionEngine
from omni_daemon.runtime.spec import EngineSpec
from omni_daemon.store.writer import Writer
from omni_protocol.views import Job

T = TypeVar("T")


class Owner(Protocol):
    """`LiveSession` is the one class that is this, and explains each method."""

    id: str
    work: SessionWork
    engine: SessionEngine

    @property
    def deadline(self) -> float: ...

    @property
    def jobs(self) -> list[Job]: ...

    def spec(self, env: Environment) -> EngineSpec: ...

    async def update(self, operation: Callable[[Writer], T]) -> T: ...

    async def update_when_possible(self, operation: Callable[[Writer], T]) -> T: ...
