"""Reads what a running Claude Code prints, answers what it asks, and queues what to report."""

import math
import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import trio
from msgspec.structs import replace

from omni_daemon.engines.base import Emit, Launch
from omni_daemon.engines.claude import callbacks, errors, hooks, permissions
from omni_daemon.engines.claude.cleanup import Traces
from omni_daemon.engines.claude.client import Client
from omni_daemon.engines.claude.gate import Gate
from omni_daemon.engines.claude.jobs import TIMER_TOOLS, JobList
from omni_daemon.engines.claude.live_work import LiveWork
from omni_daemon.engines.claude.modes import Modes
from omni_daemon.engines.claude.outbox import Outbox
from omni_daemon.engines.claude.prompts import prompt_line
from omni_daemon.engines.claude.stale_files import StaleFiles
from omni_daemon.engines.claude.task_list import todos_of
from omni_daemon.engines.claude.tool_calls import ToolCalls
from omni_daemon.engines.claude.turns import Turns
from omni_daemon.engines.claude.wire import Output, Request
from omni_daemon.engines.common.errors import understanding
from omni_daemon.engines.events import (
    AgentChanged,
    AgentSaid,
    BetweenSteps,
    Ended,
    Event,
    Jobs,
    Noted,
    OwnMode,
    Planning,
    Todos,
)
from omni_protocol.decoding import decode_json
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message
from omni_protocol.settings import Answer
from omni_protocol.views import Job

_MIRROR_TIMEOUT_SECONDS = 5
_NOBODY_ANSWERS = Answer(allow=False, reason="The user interrupted the request.")
_NOBODY_TO_ASK = Answer(allow=False, reason="Nobody can be asked now. Report what is left to do.")


class Listener:
    client: Client

    def __init__(self, launch: Launch, traces: Traces, emit: Emit, nursery: trio.Nursery) -> None:
        self.launch = launch
        self.turns = Turns({})
        self.jobs = JobList(launch.cwd)
        self.gate = Gate(self.jobs)
        self.stale_files = StaleFiles(launch.cwd)
        self.tool_calls = ToolCalls()
        self.outbox = Outbox(emit)
        self.reported_jobs: tuple[Job, ...] = ()
        self.modes = Modes(launch)
        self.work = LiveWork(nursery, self.task_output, self._report)
        self.grants: Sequence[str] = ()
        self.commands: list[dict[str, Any]] = []
        self.is_loaded = False
        self._traces = traces
        self._nursery = nursery
        self._requests: dict[str, Request] = {}
        self._is_initialized = False

    async def listen(self, client: Client) -> None:
        child = client.child
        while True:
            timeout = _MIRROR_TIMEOUT_SECONDS if self.turns.is_waiting_for_mirror else math.inf
            with trio.move_on_after(timeout) as waiting:
                line = await anext(child.lines, None)
            if waiting.cancelled_caught:
                self.turns.stop_waiting()
            elif line is None:
                raise errors.explained(await child.exit_error(), child.stderr_tail)
            else:
                with understanding(child.name, "an event"):
                    await self._take(line)
            self.collect()
            if not self.outbox.is_empty:
                await client.pause()

    def collect(self) -> None:
        """Queues what there is to report."""
        if (running := self.jobs.running) != self.reported_jobs:
            self.reported_jobs = running
            reports, self.jobs.reports = self.jobs.reports, {}
            self.outbox.add([Jobs(running, reports if self.gate.is_retired else {})])
        if self.is_loaded:
            state, modes = self.turns.tracker.state, self.modes
            todos = Todos(todos_of(state.tasks, state.todos))
            self.work.compare(
                Planning(modes.is_planning), OwnMode(modes.users_own(self.launch)), todos
            )
        self.turns.has_jobs = bool(running)
        events = self.turns.drain()
        self.gate.awaits_reload |= any(isinstance(each, Ended) and each.sound for each in events)
        self.outbox.add(() if self.gate.is_retired else events)

    def _report(self, event: Event) -> None:
        if not self.gate.is_retired or isinstance(event, AgentChanged | AgentSaid):
            self.outbox.add([event])

    async def task_output(self, task_id: str) -> str | None:
        answer = await self.client.control("get_task_output", task_id=task_id)
        return answer.get("output") if answer else None

    async def apply_settings(self) -> None:
        await self.modes.apply_settings(self.client, self.launch, self.grants)

    async def answer(self, asked_id: str, answer: Answer) -> None:
        if request := self._requests.pop(asked_id, None):
            self.turns.answered(asked_id)
            self.collect()
            await self._respond(asked_id, request, answer)

    async def answer_by_mode(self) -> None:
        """Settles the open requests that a new mode would not have put to a person."""
        for request_id, request in list(self._requests.items()):
            if request_id in self._requests and (answer := self._standing_answer(request)):
                self.turns.withdraw(request_id)
                await self.answer(request_id, answer)

    async def stop_turn(self) -> None:
        await self.client.control("interrupt", cancel_queued=True)
        self.jobs.queue_was_emptied()

    async def settle(self) -> None:
        """Ends a turn that began by itself and that nobody hears, with every open request."""
        if self.gate.has_admitted_turn:
            self.turns.interrupted()
            await self.stop_turn()
        await self.gate.wait_until_idle()
        for request_id in list(self._requests):
            await self.answer(request_id, _NOBODY_ANSWERS)

    async def _take(self, line: bytes) -> None:
        try:
            output = decode_json(line, Output)
        except ValueError:
            return  # Wrapper scripts and plugins print to stdout.
        self._traces.take(output)
        self.jobs.take(output)
        self.outbox.add(() if self.gate.is_retired else self.tool_calls.take(output, self.launch))
        self.work.take(output)
        if not self._is_initialized:
            self._take_start(output)
        if output.type == "control_request" and output.request:
            await self._take_request(output.request_id, output.request)
        elif output.type == "control_cancel_request":
            self._requests.pop(output.request_id, None)
            self.turns.take(output)
        elif self.gate.is_reporting:
            self.turns.take(output)
        if not output.parent_tool_use_id:
            self._follow_state(output)
        self.client.take(output)

    def _take_start(self, output: Output) -> None:
        if output.type == "control_response" and output.response["subtype"] == "success":
            self._is_initialized = True
        elif output.type in ("control_response", "result"):
            cause = output.response["error"] if output.response else "; ".join(output.errors)
            message = f"Claude Code did not take the history: {cause}"
            raise OmniError("engine_died", message, "`omni doctor` checks it.")

    def _follow_state(self, output: Output) -> None:
        modes = (self.launch.permissions, self.modes.present, output.permission_mode)
        if modes == ("auto", "auto", "default"):
            self._report(Noted("Claude Code has left auto mode, and asks for each permission."))
        self.modes.note(output.permission_mode)
        if output.subtype == "commands_changed":
            self.commands = output.commands
        self.gate.take(output)
        if self.turns.must_interrupt:
            self.turns.must_interrupt = False
            self._nursery.start_soon(self.stop_turn)

    async def _take_request(self, request_id: str, request: Request) -> None:
        if request.callback_id == callbacks.BETWEEN_STEPS:
            # It waits for answers, which this task has to read.
            self._nursery.start_soon(self._between_steps, request_id, request)
        elif request.callback_id == callbacks.BEFORE_WRITING:
            self._nursery.start_soon(self._release, request_id, request.input)
        elif request.subtype == "hook_callback":
            verdict = await self._answer_hook(request.callback_id, request.input)
            await self.client.respond(request_id, "success", response=verdict)
        elif request.subtype != "can_use_tool" and not request.is_form:
            await self.client.respond(request_id, "error", error=f"omni has no {request.subtype}.")
        elif answer := self._standing_answer(request):
            await self._respond(request_id, request, answer)
        else:
            self._requests[request_id] = request
            describe = partial(permissions.asked, is_planning=self.modes.is_planning)
            asked = await trio.to_thread.run_sync(
                describe, request_id, request, self.launch.permissions, self.grants
            )
            if request_id in self._requests:  # A change of mode may have settled it meanwhile.
                self.turns.asked(asked, by_subagent=request.agent_id is not None)

    def _standing_answer(self, request: Request) -> Answer | None:
        mode, is_planning = self.launch.permissions, self.modes.is_planning
        answer = permissions.standing_answer(request, mode, is_planning=is_planning)
        return answer or (_NOBODY_TO_ASK if self.gate.is_retired else None)

    async def _respond(self, id_: str, request: Request, answer: Answer) -> None:
        response = permissions.response(request, answer)
        if answer.allow and answer.permissions:
            self.launch = replace(self.launch, permissions=answer.permissions)
            mode = await self.modes.after_planning(self.client, self.launch)
            change = {"type": "setMode", "mode": mode, "destination": "session"}
            response["updatedPermissions"] = [change]
        if answer.for_session:
            await self.apply_settings()
        await self.client.respond(id_, "success", response=response)

    async def _release(self, request_id: str, event: dict[str, Any]) -> None:
        """Lets a held call run, once the session has heard of it."""
        await self.outbox.flush()
        verdict = callbacks.denial(reason) if (reason := self._refusal(event)) else {}
        await self.client.respond(request_id, "success", response=verdict)

    def _refusal(self, event: dict[str, Any]) -> str | None:
        match event.get("tool_name"), event.get("tool_input"):
            case str(tool), _ if tool.startswith("mcp__"):
                # With omni's own tool on offer, no rule can deny those of all other servers.
                return permissions.READ_ONLY if self.launch.permissions == "read-only" else None
            case _, {"file_path": str(path)} | {"notebook_path": str(path)}:
                return None if event.get("agent_id") else self.stale_files.mask_refusal(path)
        return None

    async def _between_steps(self, request_id: str, request: Request) -> None:
        """Hands over the steers only now. Any earlier, they could start a turn of their own."""
        await self.outbox.flush()  # The calls that have ended get their snapshot.
        if self._could_be_replaced(request.input) and await self._is_asked_to_pause():
            await self.client.respond(request_id, "success", response=callbacks.PAUSE)
            return
        await self.apply_settings()
        while not request.input.get("agent_id") and (steer := self.turns.next_steer()):
            await self._give_steer(*steer)
        await self.client.respond(request_id, "success", response={})

    async def _is_asked_to_pause(self) -> bool:
        self._report(event := BetweenSteps())
        await self.outbox.flush()
        # Claude Code reports only one hook's stop, so omni's could hide that of the user's guard.
        return event.is_stopping and not hooks.may_run_between_steps(self.launch)

    def _could_be_replaced(self, event: dict[str, Any]) -> bool:
        """A new process has no jobs, and its shell is back in the session's directory."""
        self.turns.note_calls(event.get("tool_calls", ()))
        is_at_home = event.get("cwd") == os.path.realpath(self.launch.cwd)
        is_busy = event.get("agent_id") or self.jobs.running or self.jobs.timers_may_have_changed
        return is_at_home and not is_busy and self.turns.may_pause

    async def _give_steer(self, uuid: str, steer: Message) -> None:
        self.gate.steers.add(uuid)
        line = prompt_line(uuid, steer)
        await self.client.exchange(line, lambda output: output.command_uuid == uuid)

    async def _answer_hook(self, name: str, event: dict[str, Any]) -> dict[str, Any]:
        match name, event:
            case _ if name in hooks.TRUST_EVENTS:
                return hooks.answer_trust_hook(self.launch, event)
            case "PreToolUse", {"tool_name": str(tool)} if tool in TIMER_TOOLS:
                self.jobs.timers_may_have_changed = True
            case _ if event.get("agent_id"):
                pass  # A sub-agent has its own record of files, and no rewind changes it.
            case "UserPromptSubmit", {"prompt": str(prompt)}:
                return self.gate.admit(prompt, is_omnis=self.turns.is_prompted)
            case "Stop", {"session_crons": list(timers)}:
                self.jobs.take_timers(timers)
            case "PreToolUse", {"tool_name": str(tool), "tool_input": {"file_path": str(path)}}:
                refusal = self.stale_files.refusal
                if tool == "Write" and (reason := await trio.to_thread.run_sync(refusal, path)):
                    return callbacks.denial(reason)
                self.stale_files.seen(path)
                if tool == "Read":
                    self.stale_files.read(path)
        return {}
