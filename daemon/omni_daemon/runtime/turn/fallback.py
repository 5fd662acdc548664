"""What a turn does at a usage limit: the steps of `on_limit`.

A move or a wait happens inside the turn. So whoever follows, stops or queues behind that turn need
not know of it, and `undo` takes back all of it.
"""

import math
import time
from collections.abc import Callable
from functools import partial

import msgspec
import trio
from msgspec import Struct

from omni_daemon.engines.base import Environment
from omni_daemon.runtime.resources import Resources
from omni_daemon.runtime.settings import Resolved, take_on
from omni_daemon.runtime.spec import spec_for
from omni_daemon.runtime.stand_ins import as_chosen, require_no_gain, settings_on
from omni_daemon.runtime.turn.files import TurnFiles
from omni_daemon.runtime.turn.owner import Owner
from omni_daemon.store import attempts
from omni_daemon.store.sessions import ChosenEngine, StoredSession
from omni_daemon.store.writer import Writer
from omni_daemon.system.config import WAIT
from omni_daemon.system.errors import problem_of
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Note
from omni_protocol.views import Session, reset_time

# How long after the reset the turn goes on, for each wait in a row that brings no reply. The later
# ones allow for a clock that runs ahead of the provider's.
_MARGINS = (1, 60, 300)
# trio's clock stands still while the machine is suspended, so the wall clock is read this often.
_GLANCE_SECONDS = 15
_LOGIN_SECONDS = 60


class _Limit(Struct):
    session: Session
    """The session as it was when its engine reached the limit."""
    problem: Problem


class Fallback:
    def __init__(
        self, resources: Resources, session: Owner, files: TurnFiles, notify: Callable[[str], None]
    ) -> None:
        self._resources, self._session, self._files = resources, session, files
        self._notify = notify
        self._waiting = trio.CancelScope()
        self._has_given_up = False
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._limits: dict[str, _Limit] = {}
        self._passed_over: set[str] = set()
        self._fruitless_waits = 0
        self._is_unproven = False
        """The turn has moved, and the new engine has not replied yet."""

    def note_reply(self) -> None:
        self._fruitless_waits, self._is_unproven = 0, False

    def end_wait(self) -> None:
        self._waiting.cancel()

    def handles(self, problem: Problem) -> bool:
        """Whether `run` should follow. Some engines show a missing login only once prompted."""
        if self._has_given_up or not self._resources.config.last_good().on_limit:
            return False
        return problem.kind == "rate_limit" or self._is_unproven

    async def run(self, problem: Problem, env: Environment) -> None:
        """Returns once the session has an engine to go on with, or raises the limit's problem."""
        try:
            await self._take_steps(problem, env)
        except Exception:
            self._has_given_up = True
            raise

    async def _take_steps(self, problem: Problem, env: Environment) -> None:
        session, origin = self._record.session, as_chosen(self._record)
        if problem.kind == "rate_limit":
            self._limits[session.engine] = _Limit(session, problem)
            resets = f" It resets {reset_time(problem.resets_at)}." if problem.resets_at else ""
            await self._note(f"{session.engine} has reached a usage limit.{resets}")
        else:
            await self._pass_over(session.engine, problem)
        # An earlier turn may have left the user's own engine, whose limit may be over by now.
        for step in (origin.engine, *self._resources.config.last_good().on_limit):
            if step == WAIT:
                if await self._wait(env):
                    return
            elif step not in self._limits and step not in self._passed_over:
                try:
                    await self._move(step, origin, env)
                    return
                except Exception as error:
                    await self._pass_over(step, problem_of(error))
        # A retry should find the engine that will work soonest.
        limit = self._soonest() or next(iter(self._limits.values()))
        await self._session.update(partial(self._go_back, limit, env))
        raise OmniError.of(limit.problem)

    @property
    def _record(self) -> StoredSession:
        return self._resources.record(self._session.id)

    async def _note(self, text: str) -> None:
        await self._session.update(lambda writer: writer.append(Note("limit", text)))

    async def _pass_over(self, engine: str, why: Problem) -> None:
        self._passed_over.add(engine)
        await self._note(f"Not going on with {engine}: {why.message} {why.hint or ''}".rstrip())

    # Moving

    async def _move(self, engine: str, origin: Session, env: Environment) -> None:
        config, record = self._resources.config.last_good(), self._record
        attempt = attempts.get(self._resources.database.reader, self._session.id)
        if record.session.rivals and attempt and not attempt.is_over:
            raise OmniError("conflict", "An attempt of a race keeps its engine.")

        def vetted(record: StoredSession) -> Resolved:
            resolved = settings_on(config, env, record, engine, origin)
            require_no_gain(config, env, origin, resolved.session)
            return resolved

        spec = spec_for(config, vetted(record).session, record.system, env)
        spec.adapter.command(spec.launch.config, env)
        with trio.move_on_after(_LOGIN_SECONDS):  # If it does not say, the prompt will show.
            if (health := await spec.health()).logged_in is False:
                raise OmniError("not_logged_in", "It is not logged in.", health.fix)
        # The user may have changed the mode meanwhile.
        await self._session.update(lambda writer: _store_move(writer, vetted(writer.record)))
        self._is_unproven = True
        self._notify(f"moved to {engine} at a usage limit")

    def _go_back(self, limit: _Limit, env: Environment, writer: Writer) -> None:
        if (engine := limit.session.engine) != writer.session.engine:
            config = self._resources.config.last_good()
            _store_move(writer, settings_on(config, env, writer.record, engine, limit.session))
        self._is_unproven = False

    # Waiting

    def _soonest(self) -> _Limit | None:
        known = (limit for limit in self._limits.values() if limit.problem.resets_at)
        return min(known, key=lambda limit: limit.problem.resets_at or 0, default=None)

    async def _wait(self, env: Environment) -> bool:
        """Waits for the limit that ends first. Returns False if there is no point in that."""
        limit = self._soonest()
        if not (limit and (resets_at := limit.problem.resets_at)):
            await self._note("Not waiting: it is not known when the limit resets.")
            return False
        if self._fruitless_waits == len(_MARGINS):
            await self._note(f"Not waiting again: the limit has outlasted {len(_MARGINS)} waits.")
            return False
        until = max(resets_at, time.time()) + _MARGINS[self._fruitless_waits]
        if until - time.time() > self._session.deadline - trio.current_time():
            await self._note("Not waiting: the turn's time limit ends before the reset.")
            return False
        what = f"for {limit.session.engine}, whose usage limit resets {reset_time(resets_at)}"

        def begin(writer: Writer) -> None:
            self._go_back(limit, env, writer)
            writer.session.resets_at = resets_at
            writer.append(Note("limit", f"Waiting {what}."))

        def end(writer: Writer) -> None:
            if writer.record.awaits_reset:
                writer.session.resets_at = None
                writer.append(Note("limit", "The wait is over, and the turn goes on."))

        await self._files.mark_wait(is_waiting=True)
        self._waiting = trio.CancelScope()
        await self._session.update(begin)
        self._notify(f"waits {what}")
        with self._waiting:
            while (left := until - time.time()) > 0:
                await trio.sleep(min(left, _GLANCE_SECONDS))
        await self._session.update(end)
        await self._files.mark_wait(is_waiting=False)
        if self._waiting.cancel_called:
            self._start_afresh()  # The user has stepped in.
        else:
            self._fruitless_waits += 1
            self._limits = {
                engine: each
                for engine, each in self._limits.items()
                if (each.problem.resets_at or math.inf) > until
            }
        return True


def _store_move(writer: Writer, resolved: Resolved) -> None:
    moved = f"Moved from {writer.session.engine} to {resolved.session.engine}."
    if writer.record.grants:
        resolved.notices.append("What you allowed for the session no longer counts.")
    writer.append(Note("limit", " ".join([moved, *resolved.notices])))
    chosen = msgspec.convert(as_chosen(writer.record), ChosenEngine, from_attributes=True)
    take_on(writer, resolved, has_new_mode=True)
    writer.record.moved_from = None if chosen.engine == writer.session.engine else chosen
    writer.session.context_tokens = None
