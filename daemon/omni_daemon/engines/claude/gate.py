"""Which turns Claude Code may start. Timers and ended jobs send it prompts, as omni does."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import trio

from omni_daemon.engines.claude import callbacks
from omni_daemon.engines.claude.jobs import JobList
from omni_daemon.engines.claude.wire import Output


class Gate:
    def __init__(self, jobs: JobList) -> None:
        self.is_retired = False
        self.awaits_reload = False
        """A turn did not end cleanly, so one that began by itself now would not be heard."""
        self._jobs = jobs
        self._is_controlled = False
        self._is_blocking = False
        """The turn that is about to start was refused by omni's hook."""
        self.steers: set[str] = set()
        """The uuids of the steers that Claude Code has been given, and has not begun with."""
        self._is_late_steer = False
        """A steer missed its turn and is starting one. The session will send it again itself."""
        self._idle = trio.Event()
        self._idle.set()

    @property
    def is_reporting(self) -> bool:
        """Whether the present output belongs to a turn that the session should hear of."""
        return not (self._is_controlled or self._is_blocking)

    @property
    def has_admitted_turn(self) -> bool:
        return not (self._idle.is_set() or self._is_blocking)

    async def wait_until_idle(self) -> None:
        await self._idle.wait()

    @contextmanager
    def controlled(self) -> Iterator[None]:
        """Hides the turns that a live control causes, and refuses any other."""
        self._is_controlled = True
        try:
            yield
        finally:
            self._is_controlled = False

    def take(self, output: Output) -> None:
        if output.subtype == "init" and self._idle.is_set():
            self._idle = trio.Event()
        elif output.type == "result":
            self._idle.set()
            self._is_blocking = self._is_late_steer = False
        elif output.command_uuid in self.steers and output.state != "queued":
            self.steers.remove(output.command_uuid)
            self._is_late_steer |= output.state == "started" and self._idle.is_set()

    def admit(self, prompt: str, *, is_omnis: bool) -> dict[str, Any]:
        """Returns the hook's answer, which decides whether the prompt goes to the model."""
        jobs, starts_turn = self._jobs, self._idle.is_set()
        if starts_turn:
            self._idle = trio.Event()
        is_stopped = self._is_late_steer or (not is_omnis and jobs.is_stopped(prompt))
        is_unheard = self.is_retired or self._is_controlled or (not is_omnis and self.awaits_reload)
        if not (is_stopped or is_unheard):
            jobs.timers_may_have_changed |= bool(jobs.timers)
            untold, jobs.untold = jobs.untold, []
            return callbacks.added_context(untold)
        if not is_stopped:
            jobs.held_back(prompt)
        self._is_blocking = starts_turn or self._is_late_steer
        return callbacks.BLOCK
