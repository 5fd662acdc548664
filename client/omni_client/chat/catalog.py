"""What the menu offers that is slow to learn: the engine's commands and models, and the files."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from omni_client.chat.file_search import ProjectFiles
from omni_client.chat.link import call_apart
from omni_protocol.errors import OmniError
from omni_protocol.requests.set import GetMenu
from omni_protocol.settings import Settings
from omni_protocol.views import Menu, Session

T = TypeVar("T")

_MENU_SECONDS, _FILES_SECONDS = 30, 5


class Fetched(Generic[T]):
    """A value that is fetched in the background when it is wanted, and again once it is old."""

    def __init__(self, seconds: float, on_change: Callable[[], None]) -> None:
        self._seconds, self._on_change = seconds, on_change
        self._key: object = None
        self._expires = 0.0
        self._task: asyncio.Task[None] | None = None
        self.value: T | None = None
        self.problem = ""

    def want(self, key: object, fetch: Callable[[], Awaitable[T]]) -> "asyncio.Task[None]":
        """The value for another key is forgotten at once, and an old one is used meanwhile."""
        if key != self._key:
            if self._task:
                self._task.cancel()
            self._key, self._task, self.value = key, None, None
        if self._task is None or (self._task.done() and time.monotonic() > self._expires):
            self.problem, self._task = "", asyncio.create_task(self._fetch(fetch))
        return self._task

    async def _fetch(self, fetch: Callable[[], Awaitable[T]]) -> None:
        try:
            self.value = await fetch()
        except OmniError as error:
            self.problem = error.problem.message
        self._expires = time.monotonic() + self._seconds
        self._on_change()


class Catalog:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self.menu: Fetched[Menu] = Fetched(_MENU_SECONDS, on_change)
        self.files: Fetched[ProjectFiles] = Fetched(_FILES_SECONDS, on_change)

    def want_menu(self, session: Session, settings: Settings) -> "asyncio.Task[None]":
        stored = GetMenu(session=session.id)
        request = stored if session.id else GetMenu(new=True, settings=settings)
        return self.menu.want((session.engine, session.cwd), lambda: call_apart(request))

    def want_files(self, cwd: str) -> "asyncio.Task[None]":
        return self.files.want(cwd, lambda: asyncio.to_thread(ProjectFiles, cwd))
