"""The snapshots at a turn's start and end.

The first is taken while the engine starts, and the prompt waits for it however long it takes.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import trio

from omni_daemon.engines import events as heard
from omni_daemon.engines.base import Environment
from omni_daemon.runtime.resources import Resources
from omni_daemon.store import chain, file_effects
from omni_daemon.store.database import Db
from omni_daemon.store.effects import StartTurn
from omni_daemon.store.file_effects import FileEffect, Moment
from omni_daemon.store.writer import Writer
from omni_daemon.system.errors import problem_of
from omni_daemon.workspace.capture import FileSnapshot
from omni_daemon.workspace.checkout import Checkout, find_checkout
from omni_daemon.workspace.last_copy import after_turn
from omni_protocol import events
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Message, Note
from omni_protocol.views import FileChange, listed

_SLOW_SECONDS = 1


class TurnFiles:
    def __init__(
        self, resources: Resources, session_id: str, turn: StartTurn, env: Environment
    ) -> None:
        self._resources, self._id, self._turn, self._env = resources, session_id, turn, env
        self._workspaces = resources.snapshots.workspaces
        self._checkout: Checkout | None = None
        self._effect = FileEffect(root="", steps=None, missing="the daemon ended during the turn")
        self._start: FileSnapshot | None = None
        self._start_is_over = trio.Event()
        self._was_sent = self._has_used_tools = self._is_over = False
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

    def hear(self, event: heard.Event) -> None:
        if isinstance(event, heard.Said) and event.message.calls:
            self._has_used_tools = True

    async def finish(self, problem: Problem | None) -> None:
        """In a turn without tools, whatever changed was someone else's doing."""
        if not self._checkout:
            return
        effect = self._effect
        _, others = self._resources.snapshots.overlaps.pop(self)
        has_begun = self._was_sent or not self._turn.prompt
        self._has_used_tools |= has_begun and bool(problem and problem.kind == "engine_died")
        # Someone who stops a turn before its prompt went out should not be kept waiting.
        with trio.move_on_after(math.inf if has_begun else _SLOW_SECONDS):
            await self._start_is_over.wait()
        self._is_over = True
        if not self._start_is_over.is_set():
            effect.missing = "the turn ended before its prompt was sent"
        if not self._has_used_tools:
            effect.steps = []
        elif self._start:
            try:
                with self._telling_if_slow():
                    await self._take_end(self._checkout, self._start, others)
            except Exception as error:
                effect.missing = _reason(error)

    def report(self, writer: Writer) -> list[FileChange]:
        if self._checkout and self._effect.steps is None:
            text = f"The snapshot of this turn's files is missing: {self._effect.missing}."
            writer.append(Note("files", text))
        if self._changes:
            names = listed([f"{change.path} ({change.kind})" for change in self._changes])
            writer.append(Note("files", f"Files changed: {names}"))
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

    def store(self, writer: Writer) -> None:
        if self._checkout:
            key = file_effects.save(writer.db, writer.record, writer.record.position, self._effect)
            first = chain.message_count(writer.db, self._turn.history)
            links = chain.entries_from(writer.db, writer.record.head, first)
            messages = [link.entry for link in links if isinstance(link.entry, Message)]
            file_effects.place_messages(writer.db, key, _moments(messages))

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
            taken = await self._workspaces.snapshot(checkout, cwd)
            # A turn that the engine began by itself has no prompt to hold back.
            if self._has_used_tools:
                raise OmniError("conflict", "a tool ran before it was complete")
            if taken.manifest.ignored or taken.manifest.left_out:
                self._listed_at = time.time_ns()
                self._unsaved = await trio.to_thread.run_sync(
                    after_turn.list_outside_snapshot, checkout.root, taken.manifest
                )
            if not self._is_over:
                self._start, effect.start = taken, taken.id
        except Exception as error:
            if not self._is_over:
                effect.missing = _reason(error)
        # It is stored now, so that a fork of the running turn finds it and a crash keeps it.
        with suppress(OmniError):  # The turn's end tries again.
            async with self._resources.transactions.lock:
                if not self._is_over:
                    effect.id = await self._store_start()
        self._start_is_over.set()
        if await self._workspaces.is_untidy(checkout):
            self._resources.snapshots.reclaim_soon()

    async def _store_start(self) -> int:
        record, prompt = self._resources.record(self._id), self._turn.prompt

        def store(db: Db) -> int:
            key = file_effects.save(db, record, self._turn.revision, self._effect)
            file_effects.place_messages(db, key, [(prompt.id, "start")] if prompt else [])
            return key

        return await self._resources.database.write(store)

    async def _take_end(self, checkout: Checkout, start: FileSnapshot, others: set[str]) -> None:
        if self._unsaved:
            self._gone = await trio.to_thread.run_sync(
                after_turn.gone, checkout.root, self._unsaved
            )
            self._overwritten = await trio.to_thread.run_sync(
                after_turn.overwritten, checkout.root, self._unsaved, self._listed_at
            )
        # A turn that reverts .gitignore must not expose the files that it hid.
        end = await self._workspaces.snapshot(
            checkout, others=others, gone=self._gone, ignored=start.manifest.ignored
        )
        self._changes = await self._workspaces.changes(start.id, end.id)
        self._effect.steps = [(start.id, end.id)] if start.id != end.id else []
        self._effect.missing = None
        left_out, named = sorted({*start.left_out, *end.left_out}), self._resources.snapshots.named
        if left_out != named.get(self._id):
            self._left_out = named[self._id] = left_out


def _reason(error: Exception) -> str:
    return problem_of(error).message.removesuffix(".")


def _moments(messages: list[Message]) -> Iterator[tuple[str, Moment]]:
    """A fork at a call carries its results, so the last call already counts as the end."""
    calling = [at for at, message in enumerate(messages) if message.calls] or [len(messages)]
    for at, message in enumerate(messages):
        yield message.id, "start" if at < calling[0] else "middle" if at < calling[-1] else "end"
