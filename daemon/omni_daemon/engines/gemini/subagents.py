"""Gemini's sub-agents. ACP shows only their calls, so their steps come from their own records."""

import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Literal

import trio
from msgspec.structs import replace

from omni_daemon.engines.base import Emit
from omni_daemon.engines.common.folder_settings import lookup
from omni_daemon.engines.events import AgentChanged, AgentSaid, Used
from omni_daemon.engines.gemini.charges import charges_in
from omni_daemon.engines.gemini.jobs import Jobs, subagent_messages
from omni_daemon.engines.gemini.tools import TOOLS
from omni_daemon.history.charges import Charge
from omni_protocol.errors import Problem
from omni_protocol.messages import Message, ToolCall, describe_call, first_line
from omni_protocol.views import SubAgent

TOOL = "invoke_agent"
_POLL_SECONDS = 1
# Gemini gives a search 30 seconds, and a model 40 to mend an edit that does not fit.
_STUCK_SECONDS = 90
_QUICK_TOOLS = {name for kind in ("read", "edit", "search") for name in TOOLS.names[kind]}


class SubAgents:
    """Gemini runs calls one at a time, so all new records belong to the one that is running."""

    def __init__(
        self,
        records: Path,
        nursery: trio.Nursery,
        emit: Emit,
        jobs: Jobs,
        give_up: Callable[[Problem], Awaitable[None]],
    ) -> None:
        self._records, self._nursery, self._emit = records, nursery, emit
        self._jobs, self._give_up = jobs, give_up
        self._running: SubAgent | None = None
        self._began = time.time()
        self._reported: set[str] = set()
        self._charged: set[str] = set()

    async def begin(self, call: ToolCall) -> None:
        if self._running:
            return
        name, task = (str(lookup(call.input, key) or "") for key in ("agent_name", "prompt"))
        self._running = SubAgent(
            id=call.id, description=first_line(f"{name}: {task}"), call=call.id
        )
        await self._emit(AgentChanged(self._running))
        self._nursery.start_soon(self._watch, call.id)

    async def _watch(self, call_id: str) -> None:
        """Gemini passes on no question of a sub-agent, and stops its clock while it waits."""
        idle_seconds = 0.0
        while True:
            await trio.sleep(_POLL_SECONDS)
            steps = await self._new_steps()
            open_calls = steps[-1].calls if steps else []
            is_idle = await self._should_have_ended(open_calls)
            if not self._running or self._running.id != call_id:
                return
            agent = _after(self._running, steps)
            idle_seconds = idle_seconds + _POLL_SECONDS if is_idle and agent == self._running else 0
            if idle_seconds >= _STUCK_SECONDS:
                await self._give_up(_unanswerable(open_calls))
                return
            if agent != self._running:
                self._running = agent
                await self._emit(AgentChanged(agent))

    async def _should_have_ended(self, calls: list[ToolCall]) -> bool:
        slow = {call.name for call in calls} - _QUICK_TOOLS
        if slow == set(TOOLS.names["execute"]):
            return not await self._jobs.may_await_a_command()
        return bool(calls) and not slow

    async def end(self, status: Literal["completed", "failed", "stopped"]) -> None:
        agent, self._running = self._running, None
        if not agent:
            return
        steps = await self._new_steps()
        self._reported.update(step.id for step in steps)
        for step in steps:
            await self._emit(AgentSaid(agent.id, step))
        for charge in await trio.to_thread.run_sync(self._charges):
            if charge.key not in self._charged:
                self._charged.add(charge.key)
                await self._emit(Used(charge.usage, charges=(charge,)))
        await self._emit(AgentChanged(replace(_after(agent, steps), status=status, activity="")))

    def _charges(self) -> list[Charge]:
        paths = self._records.rglob("*.jsonl")
        recent = (path for path in paths if path.stat().st_mtime >= self._began)
        return list({each.key: each for path in recent for each in charges_in(path)}.values())

    async def _new_steps(self) -> list[Message]:
        steps = await trio.to_thread.run_sync(subagent_messages, self._records, self._began)
        return [step for step in steps if step.id not in self._reported]


def _unanswerable(calls: list[ToolCall]) -> Problem:
    step = ", ".join(map(describe_call, calls))
    message = f"Gemini's sub-agent waits for an approval that Gemini does not pass on: {step}."
    hint = "Tell the agent to take that step itself, or go on in `omni open`."
    return Problem("unsupported", message, hint)


def _after(agent: SubAgent, steps: list[Message]) -> SubAgent:
    calls = [call for step in steps for call in step.calls]
    return replace(
        agent,
        activity=describe_call(calls[-1]) if calls else "",
        tool_calls=len(calls),
        tokens=max((step.request_tokens or 0 for step in steps), default=0),
    )
