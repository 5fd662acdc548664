"""One running Claude Code."""

import math
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any
from uuid import uuid4

import trio

from omni_daemon.engines.base import Emit, Engine, Launch
from omni_daemon.engines.claude import (
    callbacks,
    context,
    controls,
    errors,
    hooks,
    permissions,
    settings,
)
from omni_daemon.engines.claude.cleanup import Traces
from omni_daemon.engines.claude.client import Client
from omni_daemon.engines.claude.jobs import TIMER_TOOLS, JobList
from omni_daemon.engines.claude.memory import Rewind, can_be_fed, reasoning_efforts
from omni_daemon.engines.claude.outbox import Outbox
from omni_daemon.engines.claude.stale_files import StaleFiles
from omni_daemon.engines.claude.turns import Turns
from omni_daemon.engines.claude.wire import Output
from omni_daemon.engines.claude.writer import write_session
from omni_daemon.engines.common.errors import understanding
from omni_daemon.engines.events import Ended, Jobs
from omni_daemon.engines.scratch import Scratch
from omni_daemon.formats.anthropic_blocks import blocks_of
from omni_daemon.system.processes import open_child, sole_cause
from omni_protocol.decoding import decode_json
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message, Text, is_attached
from omni_protocol.settings import Answer
from omni_protocol.views import Job

_MIRROR_TIMEOUT_SECONDS = 5
# Each message that is fed costs a round trip, so a restart is quicker for a longer tail.
_MOST_FED = 50
_MOST_FED_TO_KEEP_JOBS = 400
_NOBODY_ANSWERS = Answer(allow=False, reason="The user interrupted the request.")


@asynccontextmanager
async def open_engine(
    command: Sequence[str], launch: Launch, scratch: Scratch, emit: Emit
) -> AsyncIterator["ClaudeEngine"]:
    hooks.require_nothing_new(launch)
    try:
        async with trio.open_nursery() as nursery:
            engine = ClaudeEngine(command, launch, scratch, emit, nursery)
            await engine.start()
            yield engine
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        raise sole_cause(group) from None


class ClaudeEngine(Engine):
    _client: Client
    _process: trio.CancelScope

    def __init__(
        self,
        command: Sequence[str],
        launch: Launch,
        scratch: Scratch,
        emit: Emit,
        nursery: trio.Nursery,
    ) -> None:
        self._command = [*command, *settings.STREAMING]
        self._launch = launch
        self._folder = scratch.folder
        self._file, self._leaf = scratch.folder / f"{uuid4()}.jsonl", str(uuid4())
        self._traces = Traces(launch.env, scratch)
        self._nursery = nursery
        self._turns = Turns({})
        self._jobs = JobList(launch.cwd)
        self._stale_files = StaleFiles(launch.cwd)
        self._requests: dict[str, permissions.ToolRequest] = {}
        self._is_initialized = self._can_rewind = self._can_list_timers = False
        self._is_planning = self._is_retired = False
        self._is_controlled = False
        """A live control is at work, and the turns that it causes are not reported."""
        self._awaits_reload = False
        """A turn did not end cleanly, so one that began by itself now would not be heard."""
        self._is_blocking = False
        """The turn that is about to start was refused by omni's hook."""
        self._idle = trio.Event()
        self._idle.set()
        self._outbox = Outbox(emit)
        self._reported_jobs: tuple[Job, ...] = ()

    # Starting

    async def start(self) -> None:
        await self._resume()
        self._nursery.start_soon(self._outbox.run, lambda: self._client.resume())

    async def _resume(self) -> None:
        # Claude Code reads the file only when it is initialized, so `load` can write it much later.
        flags = [f"--resume={self._file}", f"--resume-session-at={self._leaf}"]
        await self._nursery.start(self._run, flags)

    async def _run(self, flags: Sequence[str], task_status: trio.TaskStatus[None]) -> None:
        launch, folder = self._launch, self._folder
        command = [*self._command, *settings.setting_flags(launch, folder), *flags]
        with trio.CancelScope() as self._process:
            async with open_child(
                command, launch.cwd, settings.environment(launch, folder)
            ) as child:
                self._client = Client(child)
                task_status.started()
                await self._listen(self._client)

    async def load(self, context: Sequence[Message], cache_key: str) -> None:
        launch = self._launch
        if not context and hooks.may_run_at_start(launch):
            # Only a process that resumes nothing tells its hooks that the session is new.
            self._process.cancel()
            await self._nursery.start(self._run, [f"--session-id={self._file.stem}"])
        else:
            if file := await trio.to_thread.run_sync(
                self._traces.file_for_worktree, self._file.stem, context, launch.cwd
            ):
                self._file = file
                self._process.cancel()
                await self._resume()
            known = await trio.to_thread.run_sync(
                write_session, self._file, context, launch.cwd, self._leaf
            )
            self._turns = Turns(known)
        await trio.to_thread.run_sync(self._traces.begin, self._file.stem, context)
        hooks.require_nothing_new(launch)
        hooks.require_guards(launch, settings.READING_TOOLS)
        about = await self._client.control(
            "initialize", hooks=callbacks.table(launch), perTaskStopAffordance=True
        )
        about = about or {}
        self._can_rewind = any(name.startswith("rewind_") for name in about.get("capabilities", ()))
        self._can_list_timers = "work_in_flight" in about
        self._take_timers(about)
        if self._turns.tracker.state.planning and launch.tools:  # A flag outranks the resumed mode.
            await self._client.control("set_permission_mode", mode="plan")

    # Turns

    async def send(self, prompt: Message) -> None:
        uuid = str(uuid4())
        self._turns.prompted(uuid, prompt)
        self._awaits_reload = False
        message = {"role": "user", "content": blocks_of(context.prompt_parts(prompt))}
        line = {"type": "user", "uuid": uuid, "message": message}
        await self._client.write(line | {"client_composed": True} if _needs_guard(prompt) else line)

    async def answer(self, asked_id: str, answer: Answer) -> None:
        if request := self._requests.pop(asked_id, None):
            self._turns.answered(asked_id)
            self._collect()
            await self._respond(asked_id, request, answer)

    async def interrupt(self) -> None:
        self._turns.interrupted()
        self._outbox.interrupted()
        self._awaits_reload = True
        self._collect()
        # The caller is cancelled when the turn ends, which must not cut a line short.
        self._nursery.start_soon(self._stop_turn)

    async def _stop_turn(self) -> None:
        await self._client.control("interrupt", cancel_queued=True)
        self._jobs.queue_was_emptied()

    # Live controls

    async def configure(self, launch: Launch) -> bool:
        old, client = self._launch, self._client
        is_new_mode = launch.permissions != old.permissions
        # Read-only is made of launch flags.
        if is_new_mode and "read-only" in (old.permissions, launch.permissions):
            return False
        if launch.model != old.model and not self._can_rewind:
            return False
        await self._settle()
        with self._controlled():
            if launch.model != old.model and not await controls.set_model(client, launch.model):
                return False
            if launch.thinking != old.thinking and not await controls.set_effort(client, launch):
                return False
            if is_new_mode and not await controls.set_mode(client, launch):
                return False
        self._launch = launch
        return True

    async def reload(self, context: Sequence[Message]) -> bool:
        await self._settle()
        turns = self._turns
        if not ((rewind := turns.memory.plan(context)) and self._is_worth_it(rewind, context)):
            return False
        agents = [job for job in self._jobs.running if job.kind == "agent"]
        with self._controlled():
            if cut := rewind.cut:
                if not await controls.rewind(self._client, cut.uuid, turns.memory.user_lines[-1]):
                    return False
                turns.rewound(rewind.keep, cut)
            for message in rewind.tail:
                if (uuid := await controls.feed(self._client, message)) is None:
                    return False
                turns.fed(uuid, message)
        self._awaits_reload = False
        turns.tracker.rewind(context)
        self._jobs.rewound(rewind.removed, rewind.tail, agents)
        self._stale_files.rewound([*rewind.removed, *rewind.tail], context)
        return True

    def _is_worth_it(self, rewind: Rewind, context: Sequence[Message]) -> bool:
        if (rewind.cut and not self._can_rewind) or not all(map(can_be_fed, rewind.tail)):
            return False
        if self._jobs.running:
            return len(rewind.tail) <= _MOST_FED_TO_KEEP_JOBS
        # A rewind leaves the worktree and the mode, while a new engine takes the history's.
        has_moved = bool(rewind.removed) or any(message.calls for message in rewind.tail)
        if has_moved and not self._turns.tracker.agrees_with(context):
            return False
        if len(rewind.tail) > _MOST_FED:
            return False
        effort = self._launch.thinking or self._turns.tracker.state.effort.get("effort")
        return not rewind.tail or reasoning_efforts(context, rewind.tail) <= {effort}

    async def clear(self) -> bool:
        if not self._can_rewind:
            return False
        await self._settle()
        with self._controlled():
            if (lines := await controls.clear(self._client)) is None:
                return False
        self._awaits_reload = False
        self._turns = Turns({}, self._turns.tracker)
        self._turns.tracker.rewind(())
        self._turns.began_with(lines)
        self._stale_files = StaleFiles(self._launch.cwd)
        return True

    async def _settle(self) -> None:
        """Ends a turn that began by itself and that nobody hears, with every open request."""
        if not (self._idle.is_set() or self._is_blocking):
            self._turns.interrupted()
            await self._stop_turn()
        await self._idle.wait()
        for request_id in list(self._requests):
            await self.answer(request_id, _NOBODY_ANSWERS)
        if self._jobs.timers_may_have_changed and self._can_list_timers:
            self._take_timers(await self._client.control("initialize") or {})
        self._collect()
        self._outbox.keep_only_jobs()

    @contextmanager
    def _controlled(self) -> Iterator[None]:
        self._is_controlled = True
        try:
            yield
        finally:
            self._is_controlled = False

    # Jobs

    async def retire(self) -> bool:
        """Timers and sub-agents end, since all that they could do is report to the model."""
        self._is_retired = True
        await self._settle()
        self._jobs.give_up_timers()
        for job in self._jobs.running:
            if job.kind == "agent" and not await self.stop_job(job.id):
                return False
        self._collect()
        await self._outbox.flush()
        return True

    async def stop_job(self, job_id: str) -> bool:
        if not self._jobs.stop_timer(job_id):
            if await self._client.control("stop_task", task_id=job_id) is None:
                return False
            self._jobs.tasks.pop(job_id, None)
        self._collect()
        return True

    async def job_output(self, job_id: str) -> str | None:
        answer = await self._client.control("get_task_output", task_id=job_id)
        return answer.get("output") if answer else None

    def _take_timers(self, about: dict[str, Any]) -> None:
        self._jobs.take_timers(about.get("work_in_flight", {}).get("session_cron_list", ()))
        self._collect()

    def _collect(self) -> None:
        """Queues what there is to report."""
        if (running := self._jobs.running) != self._reported_jobs:
            self._reported_jobs = running
            self._outbox.add([Jobs(running)])
        self._turns.has_jobs = bool(running)
        events = self._turns.drain()
        self._awaits_reload |= any(isinstance(event, Ended) and event.sound for event in events)
        self._outbox.add(() if self._is_retired else events)

    # Listening

    async def _listen(self, client: Client) -> None:
        child = client.child
        while True:
            timeout = _MIRROR_TIMEOUT_SECONDS if self._turns.is_waiting_for_mirror else math.inf
            with trio.move_on_after(timeout) as waiting:
                line = await anext(child.lines, None)
            if waiting.cancelled_caught:
                self._turns.stop_waiting()
            elif line is None:
                raise errors.explained(await child.exit_error(), child.stderr_tail)
            else:
                with understanding(child.name, "an event"):
                    await self._take(line)
            self._collect()
            if not self._outbox.is_empty:
                await client.pause()

    async def _take(self, line: bytes) -> None:
        try:
            output = decode_json(line, Output)
        except ValueError:
            return  # Wrapper scripts and plugins print to stdout.
        self._traces.take(output)
        self._jobs.take(output)
        if not self._is_initialized:
            self._take_start(output)
        if output.type == "control_request" and output.request:
            await self._take_request(output.request_id, output.request)
        elif output.type == "control_cancel_request":
            self._requests.pop(output.request_id, None)
            self._turns.take(output)
        elif not (self._is_controlled or self._is_blocking):
            self._turns.take(output)
        if not output.parent_tool_use_id:
            self._follow_state(output)
        self._client.take(output)

    def _take_start(self, output: Output) -> None:
        if output.type == "control_response" and output.response["subtype"] == "success":
            self._is_initialized = True
        elif output.type in ("control_response", "result"):
            cause = output.response["error"] if output.response else "; ".join(output.errors)
            message = f"Claude Code did not take the history: {cause}"
            raise OmniError("engine_died", message, "`omni doctor` checks it.")

    def _follow_state(self, output: Output) -> None:
        if output.permission_mode:
            self._is_planning = output.permission_mode == "plan"
        if output.subtype == "init" and self._idle.is_set():
            self._idle = trio.Event()
        elif output.type == "result":
            self._idle.set()
            self._is_blocking = False
        if self._turns.must_interrupt:
            self._turns.must_interrupt = False
            self._nursery.start_soon(self._stop_turn)

    async def _take_request(self, request_id: str, request: permissions.ToolRequest) -> None:
        mode = self._launch.permissions
        if request.subtype == "hook_callback":
            verdict = await self._answer_hook(request.callback_id, request.input)
            await self._client.respond(request_id, "success", response=verdict)
        elif request.subtype != "can_use_tool":
            await self._client.respond(request_id, "error", error=f"omni has no {request.subtype}.")
        elif answer := permissions.standing_answer(request, mode, self._is_planning):
            await self._respond(request_id, request, answer)
        else:
            self._requests[request_id] = request
            asked = await trio.to_thread.run_sync(permissions.asked, request_id, request)
            self._turns.asked(asked, by_subagent=request.agent_id is not None)

    async def _respond(self, id_: str, request: permissions.ToolRequest, answer: Answer) -> None:
        await self._client.respond(id_, "success", response=permissions.response(request, answer))

    async def _answer_hook(self, name: str, event: dict[str, Any]) -> dict[str, Any]:
        match name, event:
            case _ if name in hooks.TRUST_EVENTS:
                return hooks.answer_trust_hook(self._launch, event)
            case "PreToolUse", {"tool_name": str(tool)} if tool in TIMER_TOOLS:
                self._jobs.timers_may_have_changed = True
            case _ if event.get("agent_id"):
                pass  # A sub-agent has its own record of files, and no rewind changes it.
            case "UserPromptSubmit", {"prompt": str(prompt)}:
                return self._admit(prompt)
            case "Stop", {"session_crons": list(timers)}:
                self._jobs.take_timers(timers)
            case "PreToolUse", {"tool_name": str(tool), "tool_input": {"file_path": str(path)}}:
                refusal = self._stale_files.refusal
                if tool == "Write" and (reason := await trio.to_thread.run_sync(refusal, path)):
                    return callbacks.denial(reason)
                self._stale_files.seen(path)
        return {}

    def _admit(self, prompt: str) -> dict[str, Any]:
        """Decides whether a prompt goes to the model. Timers and ended jobs send them too."""
        starts_turn = self._idle.is_set()
        if starts_turn:
            self._idle = trio.Event()
        is_unprompted = not self._turns.is_prompted
        is_stopped = is_unprompted and self._jobs.is_stopped(prompt)
        is_unheard = (
            self._is_retired or self._is_controlled or (is_unprompted and self._awaits_reload)
        )
        if not (is_stopped or is_unheard):
            self._jobs.timers_may_have_changed |= bool(self._jobs.timers)
            untold, self._jobs.untold = self._jobs.untold, []
            return callbacks.added_context(untold)
        if not is_stopped:
            self._jobs.held_back(prompt)
        self._is_blocking = starts_turn
        return callbacks.BLOCK


def _needs_guard(prompt: Message) -> bool:
    """Whether Claude Code might act on data. The guard also costs the turn its reminders."""
    texts = (part for part in prompt.parts if isinstance(part, Text))
    data = [part.text for part in texts if prompt.literal or is_attached(part)]
    return any("@" in text or text.lstrip().startswith(("/", "!")) for text in data)
