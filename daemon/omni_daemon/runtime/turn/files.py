"""The snapshots of a turn: at its start, and around each tool call that can write.

The first is taken while the engine starts, and the prompt waits for it however long it takes.
"""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import trio
from msgspec.structs import replace

from omni_daemon.engines import events as heard
from omni_daemon.engines.base import Engine, Environment
from omni_daemon.runtime.resources import Resources
from omni_daemon.runtime.turn.writers import Writers
from omni_daemon.store import chain, file_effects
from omni_daemon.store.database import Db
from omni_daemon.store.effects import StartTurn
from omni_daemon.store.file_effects import FileEffect, Moment
from omni_daemon.store.writer import Writer
from omni_daemon.system.errors import problem_of
from omni_daemon.workspace.capture import FileSnapshot
from omni_daemon.workspace.checkout import Checkout, find_checkout
from omni_daemon.workspace.last_copy import after_turn
from omni_daemon.workspace.threads import in_thread
from omni_protocol import events
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Message, Note, ToolCall
from omni_protocol.views import FileChange, listed

_SLOW_SECONDS = 1
_NOTED_PATHS = 1000
# What could not be held is heard of within this time from its start.
_LATE_NS = 100_000_000
# A call's result comes within this time of its end, and is then stored along with its snapshot.
_RESULT_SECONDS = 0.1
_OF_TOOLS = (heard.Said, heard.ToolStarting, heard.ToolEnded, heard.Asked, heard.Withdrawn)


class TurnFiles:
    def __init__(
        self, resources: Resources, session_id: str, turn: StartTurn, env: Environment
    ) -> None:
        self._resources, self._id, self._turn, self._env = resources, session_id, turn, env
        self.engine: Engine | None = None
        """The turn sets this before the engine's first event."""
        self._workspaces = resources.snapshots.workspaces
        self._checkout: Checkout | None = None
        self._effect = FileEffect(root="", steps=None, missing="the daemon ended during the turn")
        self._start: FileSnapshot | None = None
        self._start_is_over = trio.Event()
        self._was_sent = self._may_have_written = self._is_over = False
        self._has_cut = False
        self._version = self._stored_version = 0
        """These count the changes to what `progress` stores."""
        self._placed: dict[str, Moment] = {}
        self._writers = Writers(self._is_reported)
        self._said = [turn.prompt] if turn.prompt else []
        self._in_order = trio.StrictFIFOLock()
        self._too_large: set[str] = set()
        self._unsaved: list[bytes] = []
        self._listed_at = 0
        self._gone: list[str] = []
        self._overwritten: list[str] = []
        self._changes: list[FileChange] = []
        self._left_out: list[str] = []

    def begin(self) -> None:
        cwd = self._resources.record(self._id).session.cwd
        if self._resources.config.last_good().files.snapshots:
            self._checkout = find_checkout(cwd, self._env)
        if self._checkout:
            self._effect.root = self._checkout.root
            self._meet_others(self._checkout.root)
            self._resources.nursery.start_soon(self._take_start, self._checkout, cwd)
        else:
            self._start_is_over.set()

    async def before_prompt(self) -> None:
        if not self._start_is_over.is_set():
            with self._telling_if_slow():
                await self.start()
        self._was_sent = True

    async def start(self) -> str | None:
        """Waits for the first snapshot, and returns its id."""
        await self._start_is_over.wait()
        return self._effect.start

    async def hear(self, event: heard.Event) -> None:
        """Returns once any snapshot that the event calls for is complete."""
        if not self._checkout or not isinstance(event, _OF_TOOLS):
            return
        if isinstance(event, heard.Said) and not all(map(self._is_reported, event.message.calls)):
            self._may_have_written = True
        is_late = isinstance(event, heard.ToolStarting) and not event.is_held
        before_ns = time.time_ns() - _LATE_NS if is_late else None
        async with self._in_order:
            self._writers.hear(event, trio.current_time())
            await self._catch_up(before_ns)
        if isinstance(event, heard.Said):
            self._said.append(event.message)

    async def answered(self, asked_id: str) -> None:
        """Comes before the engine gets the answer. What changed during the wait is a person's."""
        async with self._in_order:
            self._writers.answered(asked_id)
            await self._catch_up()

    async def mark_wait(self, *, is_waiting: bool) -> None:
        """Comes at each end of a time with no engine. What changes in it is a person's."""
        if self._checkout and await self.start() and self._start:
            async with self._in_order:
                self._writers.mark_wait(is_waiting=is_waiting)
                await self._take(self._checkout, self._start)
                self._writers.settle()

    async def finish(self, problem: Problem | None) -> None:
        if not self._checkout:
            return
        effect, writers = self._effect, self._writers
        has_begun = self._was_sent or not self._turn.prompt
        # Someone who stops a turn before its prompt went out should not be kept waiting.
        with trio.move_on_after(math.inf if has_begun else _SLOW_SECONDS):
            await self._start_is_over.wait()
        async with self._in_order:
            self._is_over = True
            if not self._start_is_over.is_set():
                effect.missing = "the turn ended before its prompt was sent"
            writers.end(is_cut_off=has_begun and bool(problem and problem.kind == "engine_died"))
            if self._start and (writers.needs_snapshot or (self._has_cut and self._has_jobs())):
                await self._take(self._checkout, self._start)
            writers.settle()
        del self._resources.snapshots.overlaps[self]
        self._resources.snapshots.rest_soon(self._checkout)
        self._update_effect(is_complete=not writers.has_written)
        if effect.steps is not None and self._start:
            effect.missing = None
            try:
                self._changes = await self._workspaces.net_changes(effect.steps)
            except OmniError as error:
                if error.problem.kind != "not_found":
                    raise
                effect.steps, effect.missing = None, "it could not be stored, or has been deleted"
        if self._start and self._has_cut:
            await self._compare_outside_snapshots(self._checkout)

    def report(self, writer: Writer) -> list[FileChange]:
        if self._checkout and self._effect.steps is None:
            text = f"The snapshot of this turn's files is missing: {self._effect.missing}."
            writer.append(Note("files", text))
        if self._changes:
            names = listed([f"{change.path} ({change.kind})" for change in self._changes])
            paths = tuple(
                os.path.relpath(os.path.join(self._effect.root, change.path), writer.session.cwd)
                for change in self._changes[:_NOTED_PATHS]
            )
            writer.append(Note("files", f"Files changed: {names}", paths=paths))
        if self._gone:
            text = f"Gone, and in no snapshot, as ignored or too large: {listed(self._gone)}"
            writer.append(Note("files", text))
        if names := listed(self._overwritten):
            text = f"Changed, and in no snapshot, as ignored or too large: {names}"
            writer.append(Note("files", text))
        if self._left_out:
            text = f"Not in the snapshots, as too large or unreadable: {listed(self._left_out)}"
            writer.append(Note("files", text))
        return self._changes

    def progress(self) -> Callable[[Db], int] | None:
        """Returns what stores the turn so far, so that a result's transaction can do that too."""
        return self._progress() if self._start and self._effect.id and not self._is_over else None

    def store(self, writer: Writer) -> None:
        if self._checkout:
            first = chain.message_count(writer.db, self._turn.history)
            links = chain.entries_from(writer.db, writer.record.head, first)
            messages = [link.entry for link in links if isinstance(link.entry, Message)]
            moments, stops = self._writers.moments(messages, is_over=True)
            effect = replace(self._effect, stops=stops)
            key = file_effects.save(writer.db, writer.record, writer.record.position, effect)
            file_effects.place_messages(writer.db, key, moments.items())

    def _is_reported(self, call: ToolCall) -> bool:
        return self.engine is not None and self.engine.reports_writes(call)

    def _has_jobs(self) -> bool:
        return self._resources.record(self._id).session.jobs > 0

    def _meet_others(self, root: str) -> None:
        """Notes concurrent turns. Their work in a nested repository is not this turn's."""
        overlaps = self._resources.snapshots.overlaps
        for _, met in overlaps.values():
            met.add(root)
        overlaps[self] = (root, {other for other, _ in overlaps.values()})

    @contextmanager
    def _telling_if_slow(self) -> Iterator[None]:
        scope = trio.CancelScope()

        async def tell() -> None:
            with scope:
                await trio.sleep(_SLOW_SECONDS)
                text = f"waiting for a snapshot of the files in {self._effect.root}"
                self._resources.hub.publish([events.Activity(self._id, text)])

        self._resources.nursery.start_soon(tell)
        try:
            yield
        finally:
            scope.cancel()

    async def _take_start(self, checkout: Checkout, cwd: str) -> None:
        effect = self._effect
        try:
            taken = await self._resources.snapshots.take_in_turn(checkout, cwd)
            # A turn that the engine began by itself has no prompt to hold back.
            if self._may_have_written:
                raise OmniError("conflict", "a tool ran before it was complete")
            if taken.manifest.ignored or taken.manifest.left_out:
                self._listed_at = time.time_ns()
                self._unsaved = await trio.to_thread.run_sync(
                    after_turn.list_outside_snapshot, checkout.root, taken.manifest
                )
            if not self._is_over:
                self._start, effect.start = taken, taken.id
                self._writers.last, self._too_large = taken.id, {*taken.left_out}
        except Exception as error:
            if not self._is_over:
                effect.missing = _reason(error)
        await self._store_progress()
        self._start_is_over.set()
        if await self._workspaces.is_untidy(checkout):
            self._resources.snapshots.reclaim_soon()

    async def _catch_up(self, before_ns: int | None = None) -> None:
        if self._is_over or not self._checkout:
            return
        if self._writers.needs_snapshot:
            if await self.start() and self._start:
                await self._take(self._checkout, self._start, before_ns)
            else:
                self._writers.miss()
        self._writers.settle()

    async def _take(
        self, checkout: Checkout, start: FileSnapshot, before_ns: int | None = None
    ) -> None:
        """If it fails the tool still runs, and the next snapshot makes up for it."""
        writers, (_, others) = self._writers, self._resources.snapshots.overlaps[self]
        try:
            with self._telling_if_slow():
                if self._unsaved and writers.has_written:
                    self._gone = await in_thread(after_turn.gone, checkout.root, self._unsaved)
                # A turn that reverts .gitignore must not expose the files that it hid.
                taken = await self._resources.snapshots.take_in_turn(
                    checkout,
                    others=others,
                    gone=self._gone,
                    ignored=start.manifest.ignored,
                    before_ns=before_ns,
                )
        except Exception as error:
            self._effect.missing = _reason(error)
            writers.miss()
        else:
            writers.cut(taken.id, trio.current_time(), has_jobs=self._has_jobs())
            self._has_cut = True
            self._too_large.update(taken.left_out)
        self._store_soon()

    def _store_soon(self) -> None:
        """Nothing waits for it. While a call runs, the store must not take the turn for whole."""
        if self._start and not self._is_over:
            self._version += 1
            delay = 0 if self._writers.has_written else _RESULT_SECONDS
            self._resources.nursery.start_soon(self._store_unless_done, self._version, delay)

    async def _store_unless_done(self, version: int, delay: float) -> None:
        await trio.sleep(delay)
        if version > self._stored_version:
            await self._store_progress()

    async def _store_progress(self) -> None:
        async with self._resources.transactions.lock:
            try:
                if not self._is_over:
                    self._effect.id = await self._resources.database.write(self._progress())
            except OmniError:
                self._placed = {}  # The next call, or the turn's end, tries again.

    def _progress(self) -> Callable[[Db], int]:
        """The turn so far is stored for a fork of it, and against a crash."""
        self._version = version = self._version + 1
        self._update_effect(is_complete=self._has_cut and self._writers.is_complete)
        moments, stops = self._writers.moments(self._said, is_over=False)
        effect, record = replace(self._effect, stops=stops), self._resources.record(self._id)

        def store(db: Db) -> int:
            if effect.id and version < self._stored_version:
                return effect.id
            key = file_effects.save(db, record, self._turn.revision, effect)
            file_effects.place_messages(db, key, moments.items() - self._placed.items())
            self._stored_version, self._placed = version, moments
            return key

        return store

    def _update_effect(self, *, is_complete: bool) -> None:
        effect, writers = self._effect, self._writers
        effect.last, effect.beside_jobs = writers.last or None, writers.beside_jobs
        effect.by_call = writers.steps
        effect.is_typed = bool(effect.by_call) and self.engine is None
        effect.steps = file_effects.joined(effect.by_call) if is_complete else None

    async def _compare_outside_snapshots(self, checkout: Checkout) -> None:
        if self._unsaved:
            self._overwritten = await in_thread(
                after_turn.overwritten, checkout.root, self._unsaved, self._listed_at
            )
        left_out, named = sorted(self._too_large), self._resources.snapshots.named
        if left_out != named.get(self._id):
            self._left_out = named[self._id] = left_out
        if await self._workspaces.is_untidy(checkout):
            self._resources.snapshots.reclaim_soon()


def _reason(error: Exception) -> str:
    return problem_of(error).message.removesuffix(".")
