"""One running Codex. One of its threads has the conversation."""

from collections.abc import Sequence
from contextlib import suppress

import trio
from msgspec.structs import replace

from omni_daemon.engines.base import Emit, Engine, Launch
from omni_daemon.engines.codex import commands, errors, hooks, plans, prompts
from omni_daemon.engines.codex.client import Server
from omni_daemon.engines.codex.context import adapt
from omni_daemon.engines.codex.listener import Listener
from omni_daemon.engines.codex.loaded_threads import LoadedThreads
from omni_daemon.engines.codex.plan_guard import PlanGuard
from omni_daemon.engines.codex.reload import has_only_a_prompt_more, items_of
from omni_daemon.engines.codex.settings import UserSetup
from omni_daemon.engines.codex.starting import Starter
from omni_daemon.engines.codex.thread import Thread
from omni_daemon.engines.common.offspring import Offspring
from omni_daemon.engines.common.permissions import denial_message
from omni_daemon.engines.events import (
    Began,
    CommandRan,
    Ended,
    OwnMode,
    Planning,
    Renewed,
    Said,
    Todos,
    WantsPause,
)
from omni_daemon.engines.scratch import Scratch
from omni_daemon.system.processes import OWNER
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message, ToolCall
from omni_protocol.settings import Answer
from omni_protocol.views import Menu, Window


class CodexEngine(Engine):
    thread: Thread
    """The one that has the conversation."""
    _own: UserSetup
    _cache_key: str

    def __init__(self, server: Server, launch: Launch, scratch: Scratch, emit: Emit) -> None:
        self._server, self.launch, self._scratch, self._emit = server, launch, scratch, emit
        self._threads = LoadedThreads(server, scratch)
        self._listener = Listener(self, server, self._threads, scratch, emit)
        self._jobs, self._tool_calls = self._threads.jobs, self._listener.tool_calls
        self._plan: tuple[str, Ended] | None = None
        """The id of the request to approve a plan, and the end of the turn that waits for it."""
        self._steers_in_order = trio.StrictFIFOLock()
        self._awaits_retry = False
        """The thread ends in a prompt that the context lacks, and that a retry would send."""
        self._is_prompted = self._is_logged_out = False
        self._owner = OWNER.get()
        self._interrupted_call: Offspring | None = None

    async def start(self) -> None:
        self._own = await self._server.own(self.launch)
        await self._server.nursery.start(self._tool_calls.serve)
        if await self._server.logged_in() is False:
            raise OmniError("not_logged_in", "Codex is not logged in.", errors.LOG_IN)

    async def load(self, context: Sequence[Message], cache_key: str) -> None:
        self._cache_key = cache_key
        await self._start_thread(context)
        self._listener.start()

    async def _start_thread(self, context: Sequence[Message], *, after_clear: bool = False) -> None:
        starter = Starter(
            server=self._server,
            own=self._own,
            launch=self.launch,
            scratch=self._scratch,
            family=self._cache_key,
        )
        self.thread = thread = await starter.start(context, after_clear=after_clear)
        self._tool_calls.are_held = self._own.holds_calls
        self._tool_calls.has_users_hooks |= self._own.has_tool_hooks
        self._threads.add(thread)
        await self._enter_mode()
        await self._emit(Todos(thread.turns.tracker.todos if thread.turns.tracker else ()))

    async def _enter_mode(self) -> None:
        thread, is_planning = self.thread, self.launch.permissions == "plan"
        agents = self._jobs.family(thread.id)[1:]
        guard = PlanGuard(self._server, thread.id, agents) if is_planning else None
        self._tool_calls.guard_with(guard)
        await self._emit(Planning(is_planning))
        await self._emit(OwnMode(thread.own_mode(self.launch)))

    async def menu(self) -> Menu:
        return await commands.menu(self._server, self.launch)

    async def window(self) -> Window | None:
        return await self.thread.window(self.launch)

    # Turns

    async def send(self, prompt: Message) -> None:
        self.thread.turns.interrupted, self._interrupted_call = False, None
        self._is_prompted = True
        is_repeated = await self._take_retry(prompt)
        if command := commands.typed_in(prompt):
            await self._run_command(*command)
        else:
            await self._start_turn(None if is_repeated else prompt)

    async def _start_turn(self, prompt: Message | None) -> None:
        """With no prompt, the model goes on from the history as it is."""
        if prompt and prompts.must_be_history(prompt):
            await self.thread.add_prompt(prompt)
            prompt = None
        pieces = prompts.pieces(prompt) if prompt else []
        await self._begin("turn/start", prompt if pieces else None, input=pieces)

    async def _begin(self, method: str, prompt: Message | None = None, **params: object) -> None:
        self.thread.turns.expect(prompt)
        await self.thread.call(method, **params)
        if self.thread.turns.interrupted:
            await self.interrupt()  # The first one came before there was a turn.

    async def _run_command(self, name: str, argument: str) -> None:
        match name:
            case "compact":
                ignored = "Codex takes no instructions for /compact." if argument else ""
                await self._emit(CommandRan(ignored))
                await self._begin("thread/compact/start")
            case "review":
                await self._emit(CommandRan())
                self.thread.turns.is_reviewing = True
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
                    thread=self.thread,
                    launch=self.launch,
                    limits=self._listener.limits.all,
                )
                for event in events:
                    await (self._end_turn(event) if isinstance(event, Ended) else self._emit(event))

    async def steer(self, message: Message) -> bool:
        if prompts.must_be_history(message):
            return False
        self.thread.turns.steering.unsent.append(message)
        await self.send_steers()
        return True

    async def send_steers(self) -> None:
        async with self._steers_in_order:
            thread, turns = self.thread, self.thread.turns
            while turns.steering.unsent and turns.takes_steers:
                if turns.reader.ends_in_reasoning:
                    # Codex would keep the reasoning and drop what follows, which an API may refuse.
                    if turns.is_writing:
                        await self._emit(WantsPause())
                    return
                message = turns.steering.next_to_send()
                try:
                    await thread.call(
                        "turn/steer", expectedTurnId=turns.turn, input=prompts.pieces(message)
                    )
                except OmniError:
                    # The turn is over, or is a review or a compaction. The next one gets it.
                    turns.steering.refused(message)

    async def take_back(self, message_id: str) -> bool:
        has_hook = hooks.PROMPT_EVENT in self._own.own_hooks
        return self.thread.turns.steering.take_back(message_id, has_hook=has_hook)

    async def _take_retry(self, prompt: Message) -> bool:
        """Returns whether the thread has this prompt already. It is rid of any other."""
        awaits_retry, self._awaits_retry = self._awaits_retry, False
        turns = self.thread.turns
        if not awaits_retry:
            return False
        *context, last = turns.remembered
        if (last.id, last.parts) == (prompt.id, prompt.parts):
            return True
        await self._renew(context)
        self.thread.turns.interrupted = turns.interrupted
        return False

    def reports_writes(self, call: ToolCall) -> bool:
        return self.launch.permissions == "read-only" or self._tool_calls.covers(call)

    async def answer(self, asked_id: str, answer: Answer) -> None:
        if self._plan and self._plan[0] == asked_id:
            (_, ended), self._plan = self._plan, None
            self._server.nursery.start_soon(self._go_on, ended, answer)
            return
        if asked_id in self._listener.requests and answer.reason and not answer.allow:
            # A refusal has no place for words. These join the history after the call's result.
            words = denial_message(answer.reason)
            await self.thread.call("thread/inject_items", items=items_of([words]))
        if answer.permissions:
            launch = replace(self.launch, permissions=answer.permissions)
            with suppress(OmniError):  # If the mode is forbidden, Codex only goes on asking.
                await self._change_to(launch)
        await self._listener.requests.answer(asked_id, answer)

    async def _go_on(self, ended: Ended, answer: Answer | None = None) -> None:
        """Starts a turn that omni counts as part of the last one, with the answer to its plan."""
        prompt = plans.next_prompt(answer) if answer else None
        try:
            if answer and answer.allow:
                launch = replace(self.launch, permissions=answer.permissions or "ask")
                if not await self._change_to(launch):
                    await self._renew_as(launch)
            if self.thread.turns.interrupted or (answer and not prompt):
                await self._end_turn(replace(ended, sound=True))
                return
            if prompt:
                await self._emit(Said(prompt))
            await self._start_turn(prompt)
        except OmniError as error:
            await self._end_turn(Ended(error.problem))

    async def interrupt(self) -> None:
        self.thread.turns.interrupted = True
        if self._plan:
            await self.answer(self._plan[0], Answer(allow=False))
            return
        if self._jobs.is_in_a_call(self.thread.id):
            self._interrupted_call = await Offspring.before_an_end(self._owner)
        await self._server.interrupt(self.thread.id, self.thread.turns.turn)

    # Live controls

    async def configure(self, launch: Launch) -> bool:
        # An administrator may forbid a mode. A new engine then gives the user the reason.
        with suppress(OmniError):
            if await self._change_to(launch):
                return True
            modes = {self.launch.permissions, launch.permissions}
            is_exact = self.thread.turns.reader.exact
            if "plan" in modes and "read-only" not in modes and is_exact:
                await self._renew_as(launch)
                return True
        return False

    async def _change_to(self, launch: Launch) -> bool:
        """Changes the settings of the thread, which keeps its jobs."""
        if not await self.thread.configure(self.launch, launch):
            return False
        old, self.launch = self.launch, launch
        if launch.permissions != old.permissions:
            await self._enter_mode()
        return True

    async def _renew_as(self, launch: Launch) -> None:
        """Moves the conversation to a thread with other settings."""
        old, self.launch = self.thread.turns, launch
        await self._renew(adapt(old.remembered).messages)
        new = self.thread.turns
        new.interrupted, new.steering, new.reader.exact = (
            old.interrupted,
            old.steering,
            old.reader.exact,
        )

    async def reload(self, context: Sequence[Message]) -> bool:
        if self._is_logged_out:
            return False  # Only a new process reads a new login.
        turns, self._awaits_retry = self.thread.turns, False
        with suppress(OmniError):
            if await self.thread.extend_to(context):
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
        old = self.thread
        # The old MCP servers go first, in case they hold a port or a lock.
        await self._threads.give_up(old)
        # A new thread reads the settings anew, so what limits it must be as new.
        self._own = await self._server.own(self.launch)
        await self._start_thread(context, after_clear=after_clear)
        await self._emit(Renewed(self._jobs.under(old.id)))

    async def retire(self) -> bool:
        self._listener.is_retired = True
        await self._threads.give_up(self.thread)
        return True

    async def stop_job(self, job_id: str) -> bool:
        if (work := self._jobs.find(job_id)) is None:
            return False
        offspring = await Offspring.before_an_end(self._owner)
        await self._threads.stop(work)
        await offspring.end()
        return True

    async def job_output(self, job_id: str) -> str | None:
        work = self._jobs.find(job_id)
        return work.output if work else None

    # Ending a turn

    async def pass_on(self, report: Said) -> None:
        """A message can be stored only in a turn, so it gets one in which no model is called."""
        reader = self.thread.turns.reader
        if self._awaits_retry:
            self._awaits_retry = reader.exact = False
        await self._emit(Began())
        await self._emit(report)
        if self._is_prompted:
            reader.exact = False  # The session has it after the prompt.
        else:
            await self._emit(Ended(diverged=not reader.exact))

    async def after_turn(self, ended: Ended) -> None:
        turns, soon = self.thread.turns, self._server.nursery.start_soon
        was_stopped, turns.steering.has_blocked = turns.steering.has_blocked, False
        if ended.problem or turns.interrupted:
            soon(self._end_cut_short, ended)
        elif was_stopped and (turns.owes_a_reply or turns.remembered[-1].role != "assistant"):
            soon(self._go_on, ended)
        elif turns.plan and self.launch.permissions == "plan":
            asked = plans.approval_of(turns.plan)
            self._plan = asked.id, ended
            await self._emit(asked)
        else:
            await self._end_turn(ended)

    async def _end_turn(self, ended: Ended) -> None:
        self._is_prompted = False
        self.thread.turns.steering.end_turn()
        if ended.problem and ended.problem.kind == "rate_limit":
            ended.problem.resets_at = self._listener.limits.resets_at
        await self._emit(ended)

    async def _end_cut_short(self, ended: Ended) -> None:
        self._is_logged_out = bool(ended.problem and ended.problem.kind == "not_logged_in")
        with suppress(OmniError):
            await self._threads.end_commands(self.thread.id, spared=self._jobs.running)
            ended = replace(ended, sound=True)
        offspring, self._interrupted_call = self._interrupted_call, None
        if offspring:
            await offspring.end()
        await self._end_turn(ended)
