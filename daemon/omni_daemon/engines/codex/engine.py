"""One running Codex. One of its threads has the conversation."""

import re
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress

import msgspec
import trio
from msgspec.structs import replace

from omni_daemon.engines.base import Emit, Engine, Launch
from omni_daemon.engines.codex import (
    cli,
    commands,
    compaction,
    databases,
    errors,
    hooks,
    plans,
    steering,
    subagents,
    tool_calls,
)
from omni_daemon.engines.codex.agent_rows import AgentRows
from omni_daemon.engines.codex.client import Server, open_server
from omni_daemon.engines.codex.context import adapt
from omni_daemon.engines.codex.feed import Notification
from omni_daemon.engines.codex.jobs import JobTracker
from omni_daemon.engines.codex.limits import UsageLimits
from omni_daemon.engines.codex.open_requests import OpenRequests
from omni_daemon.engines.codex.permissions import is_plain_edit, read_request
from omni_daemon.engines.codex.plan_guard import PlanGuard
from omni_daemon.engines.codex.records import Json
from omni_daemon.engines.codex.reload import has_only_a_prompt_more, items_of
from omni_daemon.engines.codex.rollouts import Rollouts
from omni_daemon.engines.codex.settings import WRITING_NOTHING, UserSetup, options
from omni_daemon.engines.codex.starting import Starter
from omni_daemon.engines.codex.thread import Thread
from omni_daemon.engines.common.errors import understanding
from omni_daemon.engines.common.offspring import Offspring
from omni_daemon.engines.common.permissions import ALL_EDITS, denial_message
from omni_daemon.engines.events import (
    Began,
    CommandRan,
    Ended,
    Event,
    Jobs,
    Limits,
    Noted,
    OwnMode,
    Planning,
    Printed,
    Renewed,
    Said,
    Todos,
    WantsPause,
)
from omni_daemon.engines.scratch import Scratch, remove_all
from omni_daemon.formats.data_urls import data_url
from omni_daemon.system.processes import OWNER
from omni_protocol.errors import OmniError
from omni_protocol.framing import ForeignFrame
from omni_protocol.messages import Attachment, Message, Text, ToolCall
from omni_protocol.settings import Answer
from omni_protocol.views import Job, Menu, Window

# In a prompt, "$name" calls up a skill and "[@name](...)" a plugin.
_MENTION = re.compile(r"\$\w|\[@")
_PROMPT_CHARACTERS = 1024 * 1024
# No notification tells of a new line in a rollout, so it is polled, less often as time passes.
_POLL_SECONDS = (0.005, 0.1)
_QUIET_SECONDS = 0.25
_AFTER_TURN_SECONDS = 2


class CodexEngine(Engine):
    _thread: Thread
    _own: UserSetup
    _cache_key: str

    def __init__(self, server: Server, launch: Launch, scratch: Scratch, emit: Emit) -> None:
        self._server, self._launch, self._scratch, self._emit = server, launch, scratch, emit
        self._requests = OpenRequests(server.peer, emit)
        self._tool_calls = tool_calls.ToolCalls(scratch.folder, emit)
        self._jobs = JobTracker()
        self._agents, self._limits = AgentRows(self._jobs), UsageLimits()
        self._plan: tuple[str, Ended] | None = None
        """The id of the request to approve a plan, and the end of the turn that waits for it."""
        self._steers_in_order = trio.StrictFIFOLock()
        self._reported_jobs: tuple[Job, ...] = ()
        self._given_up: set[str] = set()
        """The threads that no longer have the conversation, and are kept for their jobs."""
        self._awaits_retry = False
        """The thread ends in a prompt that the context lacks, and that a retry would send."""
        self._is_prompted = self._is_logged_out = self._is_retired = False
        self._owner = OWNER.get()
        self._interrupted_call: Offspring | None = None
        self._rollouts: dict[str, Rollouts] = {}
        """By the thread that omni started."""
        self._in_order = trio.StrictFIFOLock()
        """It is held while a notification or a rollout's lines are passed on."""
        self._last_heard, self._has_heard = 0.0, trio.Event()

    async def start(self) -> None:
        self._own = await self._server.own(self._launch)
        await self._server.nursery.start(self._tool_calls.serve)
        if await self._server.logged_in() is False:
            raise OmniError("not_logged_in", "Codex is not logged in.", errors.LOG_IN)

    async def load(self, context: Sequence[Message], cache_key: str) -> None:
        self._cache_key = cache_key
        await self._start_thread(context)
        self._server.handle = self._handle
        self._server.nursery.start_soon(self._poll)

    async def _start_thread(self, context: Sequence[Message], *, after_clear: bool = False) -> None:
        starter = Starter(
            server=self._server,
            own=self._own,
            launch=self._launch,
            scratch=self._scratch,
            family=self._cache_key,
        )
        self._thread = thread = await starter.start(context, after_clear=after_clear)
        self._tool_calls.are_held = self._own.holds_calls
        self._jobs.add_root(thread.id)
        if thread.rollouts:
            self._rollouts[thread.id] = thread.rollouts
            for subagent in thread.rollouts.feeds.keys() - {thread.id}:
                self._jobs.add_subagent(thread.id, subagent)
        await self._enter_mode()
        await self._emit(Todos(thread.turns.tracker.todos if thread.turns.tracker else ()))

    async def _enter_mode(self) -> None:
        thread, is_planning = self._thread, self._launch.permissions == "plan"
        agents = self._jobs.family(thread.id)[1:]
        guard = PlanGuard(self._server, thread.id, agents) if is_planning else None
        self._tool_calls.guard_with(guard)
        await self._emit(Planning(is_planning))
        await self._emit(OwnMode(thread.own_mode(self._launch)))

    async def menu(self) -> Menu:
        return await commands.menu(self._server, self._launch)

    async def window(self) -> Window | None:
        return await self._thread.window(self._launch)

    # Turns

    async def send(self, prompt: Message) -> None:
        self._thread.turns.interrupted, self._interrupted_call = False, None
        self._is_prompted = True
        is_repeated = await self._take_retry(prompt)
        if command := commands.typed_in(prompt):
            await self._run_command(*command)
        else:
            await self._start_turn(None if is_repeated else prompt)

    async def _start_turn(self, prompt: Message | None) -> None:
        """With no prompt, the model goes on from the history as it is."""
        if prompt and _must_be_history(prompt):
            await self._thread.add_prompt(prompt)
            prompt = None
        pieces = _pieces(prompt) if prompt else []
        await self._begin("turn/start", prompt if pieces else None, input=pieces)

    async def _begin(self, method: str, prompt: Message | None = None, **params: object) -> None:
        self._thread.turns.expect(prompt)
        await self._thread.call(method, **params)
        if self._thread.turns.interrupted:
            await self.interrupt()  # The first one came before there was a turn.

    async def _run_command(self, name: str, argument: str) -> None:
        match name:
            case "compact":
                ignored = "Codex takes no instructions for /compact." if argument else ""
                await self._emit(CommandRan(ignored))
                await self._begin("thread/compact/start")
            case "review":
                await self._emit(CommandRan())
                self._thread.turns.is_reviewing = True
                await self._begin("review/start", target=commands.review_target(argument))
            case "rename" if argument:
                await self._emit(CommandRan(f"Session renamed to: {argument}", title=argument))
                await self._end_turn(Ended())
            case "init":
                await self._emit(CommandRan())
                await self._emit(Said(prompt := commands.init_prompt(argument)))
                await self._start_turn(prompt)
            case _:
                events = await commands.answer(
                    name,
                    server=self._server,
                    thread=self._thread,
                    launch=self._launch,
                    limits=self._limits.all,
                )
                for event in events:
                    await (self._end_turn(event) if isinstance(event, Ended) else self._emit(event))

    async def steer(self, message: Message) -> bool:
        if _must_be_history(message):
            return False
        self._thread.turns.steering.unsent.append(message)
        await self._send_steers()
        return True

    async def _send_steers(self) -> None:
        async with self._steers_in_order:
            thread, turns = self._thread, self._thread.turns
            while turns.steering.unsent and turns.takes_steers:
                if turns.reader.ends_in_reasoning:
                    # Codex would keep the reasoning and drop what follows, which an API may refuse.
                    if turns.is_writing:
                        await self._emit(WantsPause())
                    return
                message = turns.steering.next_to_send()
                try:
                    await thread.call(
                        "turn/steer", expectedTurnId=turns.turn, input=_pieces(message)
                    )
                except OmniError:
                    # The turn is over, or is a review or a compaction. The next one gets it.
                    turns.steering.refused(message)

    async def take_back(self, message_id: str) -> bool:
        has_hook = hooks.PROMPT_EVENT in self._own.own_hooks
        return self._thread.turns.steering.take_back(message_id, has_hook=has_hook)

    async def _take_retry(self, prompt: Message) -> bool:
        """Returns whether the thread has this prompt already. It is rid of any other."""
        awaits_retry, self._awaits_retry = self._awaits_retry, False
        turns = self._thread.turns
        if not awaits_retry:
            return False
        *context, last = turns.remembered
        if (last.id, last.parts) == (prompt.id, prompt.parts):
            return True
        await self._renew(context)
        self._thread.turns.interrupted = turns.interrupted
        return False

    def reports_writes(self, call: ToolCall) -> bool:
        return self._launch.permissions == "read-only" or self._tool_calls.covers(call)

    async def answer(self, asked_id: str, answer: Answer) -> None:
        if self._plan and self._plan[0] == asked_id:
            (_, ended), self._plan = self._plan, None
            self._server.nursery.start_soon(self._go_on, ended, answer)
            return
        if asked_id in self._requests and answer.reason and not answer.allow:
            # A refusal has no place for words. These join the history after the call's result.
            words = denial_message(answer.reason)
            await self._thread.call("thread/inject_items", items=items_of([words]))
        if answer.permissions:
            launch = replace(self._launch, permissions=answer.permissions)
            with suppress(OmniError):  # If the mode is forbidden, Codex only goes on asking.
                await self._change_to(launch)
        await self._requests.answer(asked_id, answer)

    async def _go_on(self, ended: Ended, answer: Answer | None = None) -> None:
        """Starts a turn that omni counts as part of the last one, with the answer to its plan."""
        prompt = plans.next_prompt(answer) if answer else None
        try:
            if answer and answer.allow:
                launch = replace(self._launch, permissions=answer.permissions or "ask")
                if not await self._change_to(launch):
                    await self._renew_as(launch)
            if self._thread.turns.interrupted or (answer and not prompt):
                await self._end_turn(replace(ended, sound=True))
                return
            if prompt:
                await self._emit(Said(prompt))
            await self._start_turn(prompt)
        except OmniError as error:
            await self._end_turn(Ended(error.problem))

    async def interrupt(self) -> None:
        self._thread.turns.interrupted = True
        if self._plan:
            await self.answer(self._plan[0], Answer(allow=False))
            return
        if self._jobs.is_in_a_call(self._thread.id):
            self._interrupted_call = await Offspring.before_an_end(self._owner)
        await self._server.interrupt(self._thread.id, self._thread.turns.turn)

    # Live controls

    async def configure(self, launch: Launch) -> bool:
        # An administrator may forbid a mode. A new engine then gives the user the reason.
        with suppress(OmniError):
            if await self._change_to(launch):
                return True
            modes = {self._launch.permissions, launch.permissions}
            is_exact = self._thread.turns.reader.exact
            if "plan" in modes and "read-only" not in modes and is_exact:
                await self._renew_as(launch)
                return True
        return False

    async def _change_to(self, launch: Launch) -> bool:
        """Changes the settings of the thread, which keeps its jobs."""
        if not await self._thread.configure(self._launch, launch):
            return False
        old, self._launch = self._launch, launch
        if launch.permissions != old.permissions:
            await self._enter_mode()
        return True

    async def _renew_as(self, launch: Launch) -> None:
        """Moves the conversation to a thread with other settings."""
        old, self._launch = self._thread.turns, launch
        await self._renew(adapt(old.remembered).messages)
        new = self._thread.turns
        new.interrupted, new.steering, new.reader.exact = (
            old.interrupted,
            old.steering,
            old.reader.exact,
        )

    async def reload(self, context: Sequence[Message]) -> bool:
        if self._is_logged_out:
            return False  # Only a new process reads a new login.
        turns, self._awaits_retry = self._thread.turns, False
        with suppress(OmniError):
            if await self._thread.extend_to(context):
                return True
            if turns.reader.exact and has_only_a_prompt_more(turns.remembered, context):
                self._awaits_retry = True
            else:
                await self._renew(context)
            return True
        return False

    async def clear(self) -> bool:
        self._awaits_retry = False
        with suppress(OmniError):
            if not self._is_logged_out:
                await self._renew((), after_clear=True)
                return True
        return False

    async def _renew(self, context: Sequence[Message], *, after_clear: bool = False) -> None:
        """Moves to a new thread, since nothing can be taken out of one that is running."""
        self._given_up.add(old := self._thread.id)
        # The old MCP servers go first, in case they hold a port or a lock.
        await self._unload_unused()
        # A new thread reads the settings anew, so what limits it must be as new.
        self._own = await self._server.own(self._launch)
        await self._start_thread(context, after_clear=after_clear)
        await self._emit(Renewed(self._jobs.under(old)))

    async def _unload_unused(self) -> None:
        unused = {thread for thread in self._given_up if not self._jobs.under(thread)}
        self._given_up -= unused
        for thread in [each for root in unused for each in self._jobs.family(root)]:
            with suppress(OmniError):
                await self._server.call("thread/unsubscribe", threadId=thread)
        for root in unused:
            if self._rollouts.pop(root, None):
                await trio.to_thread.run_sync(remove_all, [self._scratch.folder / root])

    async def retire(self) -> bool:
        self._is_retired = True
        self._given_up.add(self._thread.id)
        await self._unload_unused()
        return True

    async def stop_job(self, job_id: str) -> bool:
        if (work := self._jobs.find(job_id)) is None:
            return False
        offspring = await Offspring.before_an_end(self._owner)
        if work.job.kind == "command":
            await self._server.terminate(work.thread, job_id)
        else:
            spared = self._jobs.running
            await self._server.interrupt(work.thread, self._jobs.turns.get(work.thread))
            await self._end_commands(work.thread, spared)
        await offspring.end()
        return True

    async def job_output(self, job_id: str) -> str | None:
        work = self._jobs.find(job_id)
        return work.output if work else None

    async def _end_commands(self, thread: str, spared: Iterable[Job]) -> None:
        """Codex leaves running even the command that an interrupted turn was waiting for."""
        for process in set(await self._server.terminals(thread)) - {job.id for job in spared}:
            await self._server.terminate(thread, process)

    # What the server says

    async def _handle(self, incoming: ForeignFrame) -> None:
        method, params = incoming.method or "", incoming.params or {}
        async with self._in_order:
            if method.endswith("/completed") and method.startswith(("turn/", "item/")):
                self._claim_reviewers()
            feeds = (each.feeds.get(params.get("threadId", "")) for each in self._rollouts.values())
            feed = next(filter(None, feeds), None)
            await self._pass_lines(feed.before(method, params) if feed else ())
            await self._handle_own(incoming.id, method, params)
            await self._pass_lines(feed.ready() if feed else ())
            self._keep_subagents(method, params)
            # Codex starts on a call while the reply goes on, but people should see the call first.
            if not self._thread.turns.reader.replying:
                await self._requests.ask_held()
            if not method.endswith("outputDelta"):
                self._last_heard = trio.current_time()
                self._has_heard.set()

    async def _handle_own(self, request_id: object, method: str, params: Json) -> None:
        thread = self._thread
        is_traced = not thread.rollouts and params.get("threadId") == thread.id
        if isinstance(request_id, int | str):
            await self._requested(request_id, method, params)
        elif method == "serverRequest/resolved":
            await self._requests.withdraw(str(params["requestId"]))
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
                    for rollouts in list(self._rollouts.values()):
                        await self._pass_lines(rollouts.ready(is_quiet=is_quiet))
                # No line ends the reply of a provider that counts no tokens.
                if is_quiet or not self._thread.turns.reader.replying:
                    await self._requests.ask_held()

    def _claim_reviewers(self) -> None:
        if self._thread.turns.is_reviewing or self._launch.permissions == "auto":
            for root, rollouts in self._rollouts.items():
                rollouts.claim_reviewers(self._jobs.family(root))

    def _keep_subagents(self, method: str, params: Json) -> None:
        """Copies their rollouts as they grow, so that they outlive the engine even in a crash."""
        if not method.startswith(("turn/", "item/started", "item/completed")):
            return
        item = params.get("item") or {}
        named = {params.get("threadId"), item.get("agentThreadId")}
        named.update(item.get("receiverThreadIds") or ())
        for root, rollouts in self._rollouts.items():
            for subagent in (each for each in self._jobs.family(root)[1:] if each in named):
                rollouts.keep(subagent)
                if root == self._thread.id and (tracker := self._thread.turns.tracker):
                    tracker.add_subagent(subagents.name_of(root, subagent))

    async def _notified(self, method: str, params: Json) -> None:
        turns, soon = self._thread.turns, self._server.nursery.start_soon
        if method == "turn/completed":
            await self._note_late_answer(params["threadId"])
        await self._emit_all(self._tool_calls.notified(method, params))
        self._jobs.notified(method, params)
        if (running := self._jobs.running) != self._reported_jobs:
            self._reported_jobs = running
            await self._emit(Jobs(running))
            soon(self._unload_unused)
        if params.get("threadId") in self._given_up:
            # A sub-agent's report may wake its parent, whose conversation is over.
            if method == "turn/started":
                soon(self._server.interrupt, params["threadId"], params["turn"]["id"])
            return
        if not self._is_retired:
            await self._emit_all(self._live_work(method, params))
        await self._emit_all(turns.notified(method, params, trio.current_time()))
        if turns.steering.unsent and turns.takes_steers:
            soon(self._send_steers)
        if turns.gave_up and method == "error":
            soon(self.interrupt)
        if report := turns.report_between_turns(params):
            soon(self._pass_on, report)

    def _live_work(self, method: str, params: Json) -> Iterator[Event]:
        yield from self._agents.notified(method, params)
        match method, params:
            case "account/rateLimits/updated", {"rateLimits": snapshot}:
                if self._limits.update(snapshot):
                    yield Limits(self._limits.all)
            case "item/commandExecution/outputDelta", {"itemId": item, "threadId": self._thread.id}:
                if self._jobs.is_awaited(item) and self._jobs.is_in_a_call(self._thread.id):
                    yield Printed(self._jobs.call_of(self._thread.id, item), params["delta"])

    async def _note_late_answer(self, thread: str) -> None:
        """Codex may hold a sub-agent's answer for a later turn, and it would go with the engine."""
        agent = self._jobs.agent_in(thread)
        is_awaited = self._thread.turns.turn and thread in self._jobs.family(self._thread.id)
        if agent and agent.output and not is_awaited and not self._is_retired:
            words = f"Sub-agent {agent.job.id} said: {agent.output.strip()}"
            self._server.nursery.start_soon(self._emit, Noted(words))

    async def _pass_on(self, report: Said) -> None:
        """A message can be stored only in a turn, so it gets one in which no model is called."""
        reader = self._thread.turns.reader
        if self._awaits_retry:
            self._awaits_retry = reader.exact = False
        await self._emit(Began())
        await self._emit(report)
        if self._is_prompted:
            reader.exact = False  # The session has it after the prompt.
        else:
            await self._emit(Ended(diverged=not reader.exact))

    async def _emit_all(self, events: Iterable[Event]) -> None:
        # Listed first, so that the state is final by the time that anyone hears of it.
        for event in list(events):
            if not isinstance(event, Ended):
                await self._emit(event)
                continue
            # Nobody can answer after the turn, and a sub-agent would wait for ever.
            await self._requests.decline_all()
            await self._after_turn(event)

    async def _after_turn(self, ended: Ended) -> None:
        turns, soon = self._thread.turns, self._server.nursery.start_soon
        was_stopped, turns.steering.has_blocked = turns.steering.has_blocked, False
        if ended.problem or turns.interrupted:
            soon(self._end_cut_short, ended)
        elif was_stopped and (turns.owes_a_reply or turns.remembered[-1].role != "assistant"):
            soon(self._go_on, ended)
        elif turns.plan and self._launch.permissions == "plan":
            asked = plans.approval_of(turns.plan)
            self._plan = asked.id, ended
            await self._emit(asked)
        else:
            await self._end_turn(ended)

    async def _end_turn(self, ended: Ended) -> None:
        self._is_prompted = False
        self._thread.turns.steering.end_turn()
        if ended.problem and ended.problem.kind == "rate_limit":
            ended.problem.resets_at = self._limits.resets_at
        await self._emit(ended)

    async def _end_cut_short(self, ended: Ended) -> None:
        self._is_logged_out = bool(ended.problem and ended.problem.kind == "not_logged_in")
        with suppress(OmniError):
            await self._end_commands(self._thread.id, spared=self._jobs.running)
            ended = replace(ended, sound=True)
        offspring, self._interrupted_call = self._interrupted_call, None
        if offspring:
            await offspring.end()
        await self._end_turn(ended)

    async def _requested(self, request_id: int | str, method: str, params: Json) -> None:
        changes = self._thread.turns.patches.get(params.get("itemId", ""), ())
        request = read_request(str(request_id), method, params, changes, self.grants)
        read_only = self._launch.permissions in WRITING_NOTHING
        if request is None:
            await self._server.peer.decline(request_id)
        elif not self._thread.turns.turn or (read_only and not request.asked.questions):
            # Between turns, as when a sub-agent works on, there is nobody to ask.
            await self._server.peer.respond(request_id, request.respond(Answer(allow=False)))
        elif self._launch.permissions == "edits" and is_plain_edit(method, changes, self._launch):
            # A turn keeps the sandbox that it began with, after "always" too.
            await self._server.peer.respond(request_id, request.respond(Answer(allow=True)))
        else:
            if self._launch.permissions == "ask" and is_plain_edit(method, changes, self._launch):
                request.asked.grant, request.asked.grants_mode = ALL_EDITS, "edits"
            if item := request.asked.call_id:
                request.asked.inner_call_id = item
                request.asked.call_id = self._jobs.call_of(params["threadId"], item)
            self._requests.hold(request_id, request)


def _ends_compaction(method: str, params: Json) -> bool:
    return method == "item/completed" and params["item"]["type"] == "contextCompaction"


def _must_be_history(prompt: Message) -> bool:
    """As history a prompt has no limit, and nothing in it is acted on."""
    text = prompt.text
    return len(text) > _PROMPT_CHARACTERS or bool(prompt.literal and _MENTION.search(text))


def _pieces(prompt: Message) -> list[Json]:
    return [_piece(part) for part in prompt.parts if isinstance(part, Text | Attachment)]


def _piece(part: Text | Attachment) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    return {"type": "image", "url": data_url(part)}


def _process_config(command: Sequence[str], launch: Launch, scratch: Scratch) -> Json:
    """Returns the settings that Codex reads only as it starts."""
    databases.prepare(launch.env, scratch.folder / databases.FOLDER)
    config: Json = {"sqlite_home": str(scratch.folder / databases.FOLDER)}
    if launch.tools:
        table = steering.hook_table(scratch.folder)
        if launch.permissions != "read-only":
            table |= tool_calls.hook_table(scratch.folder)
        # Only if they are given here does Codex list them, with the hashes that trust needs.
        config |= hooks.own_table(command, table)
    else:
        catalog = scratch.folder / "models.json"
        catalog.write_bytes(msgspec.json.encode(cli.models_without_tools(command, launch)))
        config["model_catalog_json"] = str(catalog)
    return config


@asynccontextmanager
async def open_engine(
    command: Sequence[str], launch: Launch, scratch: Scratch, emit: Emit
) -> AsyncIterator[CodexEngine]:
    traced = replace(launch, env={**launch.env, compaction.VARIABLE: str(scratch.folder)})
    config = await trio.to_thread.run_sync(
        _process_config, command, launch, scratch, abandon_on_cancel=not launch.tools
    )
    async with open_server([*command, *options(config)], traced) as server:
        engine = CodexEngine(server, launch, scratch, emit)
        await engine.start()
        yield engine
