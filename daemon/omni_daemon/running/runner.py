"""A session's life in this daemon: its current turn, and its engine between turns."""

from contextlib import suppress

import trio

from omni_daemon.engines import events as heard
from omni_daemon.engines.base import Environment
from omni_daemon.running.core import Core
from omni_daemon.running.seat import Seat
from omni_daemon.running.turn import Turn
from omni_daemon.store import chain, turns
from omni_daemon.store.writer import Writer
from omni_protocol.errors import OmniError
from omni_protocol.messages import Note


class Runner:
    def __init__(self, core: Core, session_id: str) -> None:
        self._core = core
        self._id = session_id
        self.seat = Seat(core, session_id, self._hear)
        self.turn: Turn | None = None
        self._envs: dict[str, Environment] = {}
        """By message id, so that each queued message runs as its own sender."""
        self._timers: dict[str, trio.CancelScope] = {}
        """By message id, for the messages that have a time limit."""
        self.last_used = trio.current_time()

    @property
    def is_unused(self) -> bool:
        """Whether it holds nothing that the session's next sender will not bring again."""
        has_engine = self.seat.hosted and not self.seat.hosted.gone.is_set()
        return not (self.turn or has_engine or self._envs or self.seat.mcp_servers)

    def after_commit(self, writer: Writer) -> None:
        self.last_used = trio.current_time()
        self._envs |= writer.envs
        if dispatched := writer.dispatched:
            if dispatched.prompt:
                self.seat.env = self._envs.pop(dispatched.prompt.id)
            assert self.seat.env is not None
            self.turn = Turn(self._core, self.seat, self._id, dispatched, self.seat.env)
            self._core.nursery.start_soon(self._run, self.turn)
            if dispatched.prompt:
                self.seat.reserve(writer.record, dispatched.history)
        elif writer.engine_is_stale:
            self.seat.rebuild_ahead(writer.record)
        if not writer.session.queued:
            self._envs.clear()

    async def interrupt(self, note: str = "Interrupted.") -> bool:
        """Returns whether a turn was running."""
        was_running = False
        # A turn that was just finishing may have started the next one.
        while (turn := self.turn) and not turn.finished.is_set():
            was_running = True
            turn.interrupt(note)
            await turn.finished.wait()
            if not turn.outcome or turn.outcome.status != "idle":
                break
        return was_running

    def limit_time(self, message_id: str, seconds: float | None) -> None:
        """Stops the message's turn after that long, whether or not its sender is still there."""
        if seconds is not None and message_id not in self._timers:
            self._timers[message_id] = trio.CancelScope()
            self._core.nursery.start_soon(self._time_out, message_id, seconds)

    async def _time_out(self, message_id: str, seconds: float) -> None:
        try:
            with self._timers[message_id] as timer:
                await trio.sleep(seconds)
        finally:
            del self._timers[message_id]
        if timer.cancel_called:
            return
        with suppress(OmniError):  # The session may have been removed.
            await self._core.update(self._id, lambda writer: turns.hold_one(writer, message_id))
        if self.turn and self.turn.prompt_id == message_id:
            self.turn.interrupt(f"Stopped: its time limit of {seconds:g} s had passed.")

    async def _run(self, turn: Turn) -> None:
        try:
            await turn.run()
        finally:
            if timer := self._timers.get(turn.prompt_id or ""):
                timer.cancel()  # A retry has the same prompt, and no part in this limit.
            if self.turn is turn:
                self.turn = None
                if self.seat.hosted:
                    self._core.pool.rest(self.seat.hosted)

    async def _hear(self, event: heard.Event) -> None:
        hosted = self.seat.hosted
        if isinstance(event, heard.Background):
            if hosted:
                hosted.has_background_work = event.busy
                if not self.turn:
                    self._core.pool.rest(hosted)
            return
        if self.turn and self.turn.ended:
            await self.turn.finished.wait()
        if self.turn:
            await self.turn.hear(event)
        elif isinstance(event, heard.Noted):
            await self._core.update(self._id, lambda w: w.append(Note("engine", event.text)))
        elif isinstance(event, heard.Began) and hosted:
            hosted.keep()

            def begin(writer: Writer) -> None:
                if writer.record.in_turn:
                    return
                if hosted.holds == chain.context_key(writer.db, writer.record.head):
                    turns.start_unprompted(writer)
                else:
                    writer.engine_is_stale = True

            await self._core.update(self._id, begin)
            if turn := self.turn:
                await turn.hear(event)
