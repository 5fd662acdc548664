"""Hears the server's notifications and requests, and the lines of its rollouts, in one order."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

import trio

from omni_daemon.engines.base import Emit, Launch
from omni_daemon.engines.codex.agent_rows import AgentRows
from omni_daemon.engines.codex.client import Server
from omni_daemon.engines.codex.feed import Notification
from omni_daemon.engines.codex.limits import UsageLimits
from omni_daemon.engines.codex.loaded_threads import LoadedThreads
from omni_daemon.engines.codex.open_requests import OpenRequests
from omni_daemon.engines.codex.permissions import is_plain_edit, read_request
from omni_daemon.engines.codex.records import Json
from omni_daemon.engines.codex.settings import WRITING_NOTHING
from omni_daemon.engines.codex.thread import Thread
from omni_daemon.engines.codex.tool_calls import ToolCalls
from omni_daemon.engines.common.errors import understanding
from omni_daemon.engines.common.permissions import ALL_EDITS
from omni_daemon.engines.events import Ended, Event, Jobs, Limits, Noted, Printed, Said
from omni_daemon.engines.scratch import Scratch
from omni_protocol.framing import ForeignFrame
from omni_protocol.settings import Answer
from omni_protocol.views import Job

# No notification tells of a new line in a rollout, so it is polled, less often as time passes.
_POLL_SECONDS = (0.005, 0.1)
_QUIET_SECONDS = 0.25
_AFTER_TURN_SECONDS = 2


class _Engine(Protocol):
    """`CodexEngine` is the one class that is this."""

    thread: Thread
    launch: Launch
    grants: Sequence[str]

    async def send_steers(self) -> None: ...

    async def interrupt(self) -> None: ...

    async def pass_on(self, report: Said) -> None: ...

    async def after_turn(self, ended: Ended) -> None: ...


class Listener:
    def __init__(
        self, engine: _Engine, server: Server, threads: LoadedThreads, scratch: Scratch, emit: Emit
    ) -> None:
        self.requests = OpenRequests(server.peer, emit)
        self.tool_calls = ToolCalls(scratch.folder, threads.jobs, emit)
        self.limits = UsageLimits()
        self.is_retired = False
        self._engine, self._server, self._scratch, self._emit = engine, server, scratch, emit
        self._threads, self._jobs = threads, threads.jobs
        self._agents = AgentRows(self._jobs)
        self._reported_jobs: tuple[Job, ...] = ()
        self._in_order = trio.StrictFIFOLock()
        """It is held while a notification or a rollout's lines are passed on."""
        self._last_heard, self._has_heard = 0.0, trio.Event()

    def start(self) -> None:
        """It must follow the start of the engine's first thread."""
        self._server.handle = self._handle
        # A spare then reads the lines of its history now, and not during its first turn.
        self._last_heard = trio.current_time()
        self._server.nursery.start_soon(self._poll)

    async def _handle(self, incoming: ForeignFrame) -> None:
        method, params, engine = incoming.method or "", incoming.params or {}, self._engine
        async with self._in_order:
            may_review = engine.thread.turns.is_reviewing or engine.launch.permissions == "auto"
            if may_review and _is_completion(method):
                self._threads.claim_reviewers()
            feed = self._threads.feed_of(params.get("threadId", ""))
            await self._pass_lines(feed.before(method, params) if feed else ())
            await self._handle_own(incoming.id, method, params)
            await self._pass_lines(feed.ready() if feed else ())
            self._threads.keep_subagents(engine.thread, method, params)
            # Codex starts on a call while the reply goes on, but people should see the call first.
            if not engine.thread.turns.reader.replying:
                await self.requests.ask_held()
            if not method.endswith("outputDelta"):
                self._last_heard = trio.current_time()
                self._has_heard.set()

    async def _handle_own(self, request_id: object, method: str, params: Json) -> None:
        thread = self._engine.thread
        is_traced = not thread.rollouts and params.get("threadId") == thread.id
        if isinstance(request_id, int | str):
            await self._requested(request_id, method, params)
        elif method == "serverRequest/resolved":
            await self.requests.withdraw(str(params["requestId"]))
        elif is_traced and _ends_compaction(method, params):
            history = await thread.compacted_history(self._scratch.folder)
            await self._emit_all(thread.turns.compacted(history))
        else:
            await self._notified(method, params)

    async def _pass_lines(self, lines: Iterable[Notification]) -> None:
        for method, params in lines:
            await self._notified(method, params)

    async def _poll(self) -> None:
        shortest, longest = _POLL_SECONDS
        while True:
            silence = trio.current_time() - self._last_heard
            if silence > _AFTER_TURN_SECONDS and not self._jobs.turns:
                self._has_heard = trio.Event()
                await self._has_heard.wait()
                continue
            await trio.sleep(min(shortest + silence / 4, longest))
            async with self._in_order:
                # Notifications that wait in the pipe while the daemon is busy are no silence.
                is_quiet = min(silence, trio.current_time() - self._last_heard) > _QUIET_SECONDS
                with understanding("codex", "a line of its rollout"):
                    await self._pass_lines(self._threads.ready_lines(is_quiet=is_quiet))
                # No line ends the reply of a provider that counts no tokens.
                if is_quiet or not self._engine.thread.turns.reader.replying:
                    await self.requests.ask_held()

    async def _notified(self, method: str, params: Json) -> None:
        turns, soon = self._engine.thread.turns, self._server.nursery.start_soon
        if method == "turn/completed":
            await self._note_late_answer(params["threadId"])
        await self.tool_calls.notified(method, params)
        self._jobs.notified(method, params)
        if (running := self._jobs.running) != self._reported_jobs:
            self._reported_jobs = running
            await self._emit(Jobs(running))
            soon(self._threads.unload_unused)
        if params.get("threadId") in self._threads.given_up:
            # A sub-agent's report may wake its parent, whose conversation is over.
            if method == "turn/started":
                soon(self._server.interrupt, params["threadId"], params["turn"]["id"])
            return
        if not self.is_retired:
            await self._emit_all(self._live_work(method, params))
        await self._emit_all(turns.notified(method, params, trio.current_time()))
        if turns.steering.unsent and turns.takes_steers:
            soon(self._engine.send_steers)
        if turns.gave_up and method == "error":
            soon(self._engine.interrupt)
        if report := turns.report_between_turns(params):
            soon(self._engine.pass_on, report)

    def _live_work(self, method: str, params: Json) -> Iterator[Event]:
        current = self._engine.thread
        yield from self._agents.notified(method, params)
        match method, params:
            case "account/rateLimits/updated", {"rateLimits": snapshot}:
                if self.limits.update(snapshot):
                    yield Limits(self.limits.all)
            case "item/commandExecution/outputDelta", {"itemId": item, "threadId": current.id}:
                if self._jobs.is_awaited(item) and self._jobs.is_in_a_call(current.id):
                    yield Printed(self._jobs.call_of(current.id, item), params["delta"])

    async def _note_late_answer(self, thread: str) -> None:
        """Codex may hold a sub-agent's answer for a later turn, and it would go with the engine."""
        agent, current = self._jobs.agent_in(thread), self._engine.thread
        is_awaited = current.turns.turn and thread in self._jobs.family(current.id)
        if agent and agent.output and not is_awaited and not self.is_retired:
            words = f"Sub-agent {agent.job.id} said: {agent.output.strip()}"
            self._server.nursery.start_soon(self._emit, Noted(words))

    async def _emit_all(self, events: Iterable[Event]) -> None:
        # Listed first, so that the state is final by the time that anyone hears of it.
        for event in list(events):
            if not isinstance(event, Ended):
                await self._emit(event)
                continue
            # Nobody can answer after the turn, and a sub-agent would wait for ever.
            await self.requests.decline_all()
            await self._engine.after_turn(event)

    async def _requested(self, request_id: int | str, method: str, params: Json) -> None:
        launch, turns = self._engine.launch, self._engine.thread.turns
        changes = turns.patches.get(params.get("itemId", ""), ())
        request = read_request(str(request_id), method, params, changes, self._engine.grants)
        read_only = launch.permissions in WRITING_NOTHING
        if request is None:
            await self._server.peer.decline(request_id)
        elif not turns.turn or (read_only and not request.asked.questions):
            # Between turns, as when a sub-agent works on, there is nobody to ask.
            await self._server.peer.respond(request_id, request.respond(Answer(allow=False)))
        elif launch.permissions == "edits" and is_plain_edit(method, changes, launch):
            # A turn keeps the sandbox that it began with, after "always" too.
            await self._server.peer.respond(request_id, request.respond(Answer(allow=True)))
        else:
            if launch.permissions == "ask" and is_plain_edit(method, changes, launch):
                request.asked.grant, request.asked.grants_mode = ALL_EDITS, "edits"
            if item := request.asked.call_id:
                request.asked.inner_call_id = item
                request.asked.call_id = self._jobs.call_of(params["threadId"], item)
            self.requests.hold(request_id, request)


def _is_completion(method: str) -> bool:
    return method.endswith("/completed") and method.startswith(("turn/", "item/"))


def _ends_compaction(method: str, params: Json) -> bool:
    return method == "item/completed" and params["item"]["type"] == "contextCompaction"
